/* Follows a process through the orders of its program's earlier runs, and chooses which of their
 * steps to guess. It does no I/O. */
#pragma once

#include "cache/order.h"

struct step {
    struct order_step past;
    bool ends_order;
    bool is_asked; /* by the process itself */

    enum {
        STEP_OPEN,
        STEP_GUESSING,
        STEP_FOUND,    /* the guess needed no compile, or there could be no guess */
        STEP_COMPILED, /* the guess made `entry_id`, which the process has yet to ask for */
        STEP_CLOSED,   /* the guess was used, or wasted */
    } state;
    unsigned change_count; /* the forecast's, when the guess began */
    struct digest guessed_key, entry_id;
};

/* Starts zeroed. */
struct forecast {
    struct step *steps; /* all the orders, one after another, the newest first */
    size_t count;
    size_t next; /* follows the step that the process asked for last */

    bool is_active;        /* there has been a miss, and the process keeps to an order */
    unsigned change_count; /* each new change makes a found step worth another guess */
    unsigned followed;     /* requests that kept to an order while it was active */
    unsigned strays;       /* the latest requests in a row that no order has */
    unsigned mistakes;     /* guesses that did not suit the very kernel that they were for */
    unsigned guessing;     /* steps in STEP_GUESSING */
    unsigned unused;       /* guesses that have compiled, and have not been used */

    struct buffer parsed_headers; /* the tags of the headers of each compile that has ended */
};

/* `orders` is the file's content, and `asked` has the process's requests so far. */
void forecast_load(struct forecast *forecast, struct slice orders, uint64_t program,
                   const struct order *asked);
void forecast_free(struct forecast *forecast);

/* For a request that is new in this process. Returns its step, or NULL. A miss that has a step
 * makes the forecast active, and a few requests without one end that. */
struct step *forecast_follow(struct forecast *forecast, const struct digest *key, uint64_t kernel,
                             bool is_miss);

/* Whether a step is ahead of the process, in the order that it follows. */
bool forecast_expects(const struct forecast *forecast, const struct step *step);

enum verdict { VERDICT_NONE, VERDICT_USED, VERDICT_WASTED };

/* The process has got this entry for the step. Says what became of the step's guess. */
enum verdict forecast_judge(struct forecast *forecast, struct step *step,
                            const struct digest *entry_id);

/* Puts the best step to guess now in STEP_GUESSING, and returns it; NULL if there is none. `busy`
 * has the u64 tag of the headers of each compile that is under way for the process. */
struct step *forecast_begin_guess(struct forecast *forecast, struct slice busy, size_t workers);

enum guess_end {
    GUESS_DROPPED, /* before it compiled; the step may be guessed again */
    GUESS_FOUND,
    GUESS_COMPILED,
    GUESS_WASTED, /* it began to compile, and made no entry */
};

void forecast_end_guess(struct forecast *forecast, struct step *step, enum guess_end end);

/* The step has been compiled, so that a PCH of its headers is likely to exist. */
void forecast_note_compile(struct forecast *forecast, const struct step *step);

void forecast_give_up(struct forecast *forecast);
