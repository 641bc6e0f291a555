#include "client/cli/terminal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"

bool is_terminal(int fd) {
    const char *terminal = env_text("TERM");
    return isatty(fd) && !(terminal && text_equals(terminal, "dumb"));
}

const char *ansi(enum style style) {
    static const char *const sequences[] = {
        [PLAIN] = "\x1b[0m",  [BOLD] = "\x1b[1m",    [FAINT] = "\x1b[2m", [RED] = "\x1b[31m",
        [GREEN] = "\x1b[32m", [YELLOW] = "\x1b[33m", [CYAN] = "\x1b[36m"};
    static enum { UNKNOWN, ON, OFF } colour;
    if (!colour) colour = is_terminal(STDOUT_FILENO) && !env_text("NO_COLOR") ? ON : OFF;
    return colour == ON ? sequences[style] : "";
}

const char *escaped(const char *text) {
    static struct buffer results[8];
    static size_t next;
    struct buffer *result = &results[next++ % COUNT_OF(results)];
    result->limit = GIB;
    result->size = 0;
    text_append_escaped(result, slice_of_text(text), true);
    return buffer_string(result);
}

const char *escaped_field(const cJSON *object, const char *name) {
    return escaped(json_string(object, name));
}

const char *counted(uint64_t count, const char *noun) {
    char text[64];
    if (count != 1 && text_equals(noun, "entry"))
        text_format(text, sizeof text, "%" PRIu64 " entries", count);
    else
        text_format(text, sizeof text, "%" PRIu64 " %s%s", count, noun, text_plural(count));
    return escaped(text);
}

#define ID_SHOWN 12

void print_id(const cJSON *object, const char *name) {
    printf("%s%-*.*s%s", ansi(YELLOW), ID_SHOWN, ID_SHOWN, escaped_field(object, name),
           ansi(PLAIN));
}

struct size_text size_field(const cJSON *object, const char *name) {
    return text_of_size(json_count(object, name));
}

struct size_text duration_field(const cJSON *object, const char *name) {
    return text_of_duration(json_count(object, name));
}

struct size_text age_field(const cJSON *object, const char *name) {
    uint64_t now_ms = (uint64_t)clock_wall_us() / 1000;
    uint64_t age_ms = now_ms - min_u64(json_count(object, name), now_ms);
    struct size_text age;
    if (age_ms < 100000)
        text_format(age.text, sizeof age.text, "%u s ago", (unsigned)age_ms / 1000);
    else
        text_format(age.text, sizeof age.text, "%s ago", text_of_duration(age_ms).text);
    return age;
}

void print_heading(const char *name) {
    printf("%s%-11s%s ", ansi(FAINT), name, ansi(PLAIN));
}

void print_field(const char *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_heading(name);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

const char *label_field(const cJSON *object) {
    char label[SHORT_LABEL_SIZE];
    text_shorten(label, sizeof label, json_string(object, "label"));
    return escaped(label);
}

#define ENTRY_COLUMNS "  %-10s %-9s %9s %7s %5s  %-12s "
#define COMMAND_SHOWN 22

/* Only `kiln ls` has this field. */
static void print_command(const cJSON *entry) {
    char command[COMMAND_SHOWN + 1];
    if (!json_member(entry, "command")) return;
    text_shorten(command, sizeof command, json_string(entry, "command"));
    printf("%-*s ", COMMAND_SHOWN, *command ? escaped(command) : "-");
}

void print_entry_heading(void) {
    printf("%s%-*s" ENTRY_COLUMNS "%-*s NAME%s\n", ansi(BOLD), ID_SHOWN, "ID", "ARCH", "COMPILER",
           "SIZE", "TIME", "HITS", "USED", COMMAND_SHOWN, "COMMAND", ansi(PLAIN));
}

void print_entry(const cJSON *entry) {
    char hits[24];
    text_format(hits, sizeof hits, "%" PRIu64, json_count(entry, "hits"));
    print_id(entry, "id");
    printf(ENTRY_COLUMNS, *json_string(entry, "arch") ? escaped_field(entry, "arch") : "-",
           escaped_field(entry, "compiler"), size_field(entry, "size").text,
           duration_field(entry, "compile_ms").text, hits, age_field(entry, "used_ms").text);
    print_command(entry);
    fputs(label_field(entry), stdout);
    if (json_count(entry, "status")) printf(" %s(fails)%s", ansi(RED), ansi(PLAIN));
    if (json_flag(entry, "pinned")) printf(" %s(pinned)%s", ansi(CYAN), ansi(PLAIN));
    if (*json_string(entry, "bundle")) printf(" %s(mounted)%s", ansi(CYAN), ansi(PLAIN));
    putchar('\n');
}

void print_bundle_contents(const cJSON *counts, const char *entries_field) {
    uint64_t programs = json_count(counts, "programs");
    fputs(counted(json_count(counts, entries_field), "entry"), stdout);
    if (programs) printf(" and %s", counted(programs, "registered program"));
}

#define ERASE_LINE "\r\x1b[K"

struct progress progress_begin(void) {
    return (struct progress){.start_ms = clock_monotonic_ms(),
                             .is_wanted = is_terminal(STDERR_FILENO)};
}

static void draw_progress(struct progress *progress, const char *activity, const char *done,
                          const char *total) {
    int64_t elapsed_ms = clock_monotonic_ms() - progress->start_ms;
    if (!progress->is_wanted || elapsed_ms < PROGRESS_TICK_MS ||
        (progress->is_shown && elapsed_ms - progress->shown_ms < PROGRESS_TICK_MS / 4))
        return;
    fflush(stdout);
    fprintf(stderr, ERASE_LINE "[%s%s%s] %s, %d s", done, *total ? "/" : "", total, activity,
            (int)(elapsed_ms / 1000));
    progress->is_shown = true;
    progress->shown_ms = elapsed_ms;
}

void progress_show(struct progress *progress, const char *activity, uint64_t done, uint64_t total) {
    char counts[2][24];
    text_format(counts[0], sizeof counts[0], "%" PRIu64, done);
    text_format(counts[1], sizeof counts[1], "%" PRIu64, total > done ? total : done);
    draw_progress(progress, activity, counts[0], counts[1]);
}

void progress_show_bytes(struct progress *progress, const char *activity, uint64_t done,
                         uint64_t total) {
    draw_progress(progress, activity, text_of_size(done).text,
                  total ? text_of_size(total).text : "");
}

void progress_hide(struct progress *progress) {
    if (progress->is_shown) fputs(ERASE_LINE, stderr);
    progress->is_shown = false;
}
