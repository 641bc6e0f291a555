/* Output for people: colour, escaping, fields and progress. For the main thread only. */
#pragma once

#include "base/text.h"
#include "proto/json.h"

/* Whether `fd` is a terminal that takes escape sequences. */
bool is_terminal(int fd);

enum style { PLAIN, BOLD, FAINT, RED, GREEN, YELLOW, CYAN };

/* The sequence that starts the style; "" unless stdout is a terminal and NO_COLOR is unset. */
const char *ansi(enum style style);

/* Text from outside, on one line with its control characters spelled out. A result stays valid for
 * the next seven calls. */
const char *escaped(const char *text);
const char *escaped_field(const cJSON *object, const char *name);

/* "1 blob", "2 blobs" or "2 entries". The result lasts as one of `escaped` does. */
const char *counted(uint64_t count, const char *noun);

/* The first digits of the object's id, in colour; blanks if it has none. */
void print_id(const cJSON *object, const char *name);

/* The object's label, cut to fit a line. The result lasts as one of `escaped` does. */
const char *label_field(const cJSON *object);

struct size_text size_field(const cJSON *object, const char *name);
struct size_text duration_field(const cJSON *object, const char *name);

/* For a field that is a time in milliseconds: "5 min ago". */
struct size_text age_field(const cJSON *object, const char *name);

/* Starts a line with a faint name, in a column of its own. */
void print_heading(const char *name);

/* A whole line: the heading, and then the value. */
PRINTF_LIKE(2) void print_field(const char *name, const char *format, ...);

/* An entry as a line of `kiln ls`. */
void print_entry_heading(void);
void print_entry(const cJSON *entry);

/* "N entries and M registered programs". */
void print_bundle_contents(const cJSON *counts, const char *entries_field);

#define PROGRESS_TICK_MS 200

/* One line on stderr that counts what is done, if stderr is a terminal and the work is slow. */
struct progress {
    int64_t start_ms, shown_ms;
    bool is_wanted, is_shown;
};

struct progress progress_begin(void);
void progress_show(struct progress *progress, const char *activity, uint64_t done, uint64_t total);

/* `total` is 0 if it is not known. */
void progress_show_bytes(struct progress *progress, const char *activity, uint64_t done,
                         uint64_t total);

/* Call this before printing anything else. */
void progress_hide(struct progress *progress);
