/* Text for people, on stdout. For the main thread. */
#pragma once

#include "base/text.h"
#include "proto/json.h"

/* Whether it is a terminal that takes escape sequences. */
bool is_terminal(int fd);

enum style { PLAIN, BOLD, FAINT, RED, GREEN, YELLOW, CYAN };

/* The sequence that starts it; "" unless stdout is a screen and NO_COLOR is unset. */
const char *ansi(enum style style);

/* Text from outside, on one line with its control characters spelled out. The latest eight results
 * last. */
const char *escaped(const char *text);
const char *escaped_field(const cJSON *object, const char *name);

/* The first digits of the object's id, painted; blanks if it has none. */
#define ID_SHOWN 12
void print_id(const cJSON *object, const char *name);

struct size_text size_field(const cJSON *object, const char *name);
struct size_text duration_field(const cJSON *object, const char *name);

/* For a field that is a time in milliseconds: "5 min ago". */
struct size_text age_field(const cJSON *object, const char *name);

/* Starts a line with a faint name, in a column of its own. */
void print_heading(const char *name);

/* An entry as a line of `kiln ls`. */
void print_entry_heading(void);
void print_entry(const cJSON *entry);

static inline const char *entries_word(uint64_t count) {
    return count == 1 ? "entry" : "entries";
}
