#include "client/cli/flags.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"
#include "client/cli/arch.h"
#include "proto/limits.h"

struct value_kind {
    const char *placeholder, *example;
    bool (*parse)(const char *text, uint64_t *ret_number);
};

static bool parse_user(const char *text, uint64_t *ret_user) {
    const struct passwd *known = getpwnam(text);
    if (known) *ret_user = known->pw_uid;
    return known || text_parse_count(text, ret_user);
}

#define TEXT(placeholder) (&(const struct value_kind){placeholder, NULL, NULL})
static const struct value_kind size = {"SIZE", "500M or 5 GiB", text_parse_size},
                               age = {"AGE", "30m, 12h or 7d", text_parse_age},
                               count = {"N", "20", text_parse_count},
                               seconds = {"SECONDS", "0.5", text_parse_seconds},
                               user = {"USER", "a login name or a user id", parse_user};

static const struct flag_info {
    const char *name, *brief;
    const struct value_kind *value; /* NULL for a switch */
    const char *help;
} flags[FLAG_COUNT] = {
    [FLAG_TARGET_ARCH] = {"--arch", NULL, TEXT("ARCH,..."), "compile for these architectures"},
    [FLAG_TARGET_NVRTC] = {"--nvrtc", NULL, TEXT("LIB"),
                           "compile with this libnvrtc.so or toolkit"},
    [FLAG_FROM_ARCH] = {"--from", NULL, TEXT("ARCH"), "only entries for this architecture"},
    [FLAG_BUNDLE_OUTPUT] = {"--output", "-o", TEXT("FILE"), "the bundle to write, or - for stdout"},
    [FLAG_NO_SOURCE] = {"--no-source", NULL, NULL, "leave out sources, headers and programs"},
    [FLAG_REPAIR] = {"--repair", NULL, NULL, "delete what is damaged, and save the rest"},
    [FLAG_RECOMPILE] = {"--recompile", NULL, NULL, "also compile stored requests, and compare"},
    [FLAG_MAX_SIZE] = {"--max-size", NULL, &size,
                       "shrink the store to this; default KILN_MAX_SIZE"},
    [FLAG_REMOTE] = {"--remote", NULL, NULL, "work on the remote cache instead"},
    [FLAG_ARCH] = {"--arch", NULL, TEXT("ARCH"), "only entries for this architecture"},
    [FLAG_COMPILER] = {"--compiler", NULL, TEXT("VERSION"),
                       "only those of this NVRTC, such as 12.9"},
    [FLAG_OLDER_THAN] = {"--older-than", NULL, &age, "those not used for this long: 30m, 12h, 7d"},
    [FLAG_NEWER_THAN] = {"--newer-than", NULL, &age, "only those used within this time"},
    [FLAG_LARGER_THAN] = {"--larger-than", NULL, &size,
                          "only those above this size: 100K, 1.5 MiB"},
    [FLAG_PINNED] = {"--pinned", NULL, NULL, "only pinned entries"},
    [FLAG_FAILED] = {"--failed", NULL, NULL, "only entries whose compile failed"},
    [FLAG_SORT] = {"--sort", "-s", TEXT("KEY"),
                   "name, or highest first by size, time, hits, used or created"},
    [FLAG_REVERSE] = {"--reverse", "-r", NULL, "the other way round"},
    [FLAG_LIMIT] = {"--limit", NULL, &count, "stop after this many"},
    [FLAG_PROGRAMS] = {"--programs", NULL, NULL, "list the registered programs instead"},
    [FLAG_DEPS] = {"--deps", NULL, NULL, "list every path, the toolkit's and absent ones too"},
    [FLAG_EMIT] = {"--emit", NULL, TEXT("PART"),
                   "write out source, ptx, cubin, ltoir, optixir or log"},
    [FLAG_HEADER] = {"--header", NULL, TEXT("PATH"), "write out this header, as it was read"},
    [FLAG_OUTPUT] = {"--output", "-o", TEXT("FILE"),
                     "write it here; the extension can name the part"},
    [FLAG_FULL] = {"--full", NULL, NULL, "do not shorten long diffs"},
    [FLAG_ZERO] = {"--zero", "-z", NULL, "set the counts to zero first"},
    [FLAG_PROMETHEUS] = {"--prometheus", NULL, NULL, "print Prometheus's text format"},
    [FLAG_ONCE] = {"--once", NULL, NULL, "print one view, as when stdout is no terminal"},
    [FLAG_INTERVAL] = {"--interval", NULL, &seconds, "between views; default 1"},
    [FLAG_PIN] = {"--pin", NULL, NULL, "pin the entries"},
    [FLAG_FORCE] = {"--force", "-f", NULL, "remove pinned entries too"},
    [FLAG_ALL] = {"--all", NULL, NULL, "also pinned entries, programs, and a store set aside"},
    [FLAG_DRY_RUN] = {"--dry-run", "-n", NULL, "show what it would do, and change nothing"},
    [FLAG_USER] = {"--user", NULL, &user, "as root: this user's entries in the system service"},
    [FLAG_JSON] = {"--json", NULL, NULL, "print one JSON object, on failure too"},
};

static bool takes(const struct command *command, enum flag flag) {
    return flag == FLAG_JSON || (command->flags >> flag & 1);
}

void flags_print_help(const struct command *command) {
    putchar('\n');
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++) {
        const struct flag_info *info = &flags[flag];
        char usage[64];
        text_format(usage, sizeof usage, "%s%s%s %s", info->brief ? info->brief : "",
                    info->brief ? ", " : "", info->name,
                    info->value ? info->value->placeholder : "");
        if (takes(command, flag)) printf("  %-20s %s\n", usage, info->help);
    }
}

/* `ret_value` is what is joined to the name, or NULL. */
static bool identify(const struct command *command, const char *typed, enum flag *ret_flag,
                     const char **ret_value, struct error *err) {
    char name[64];
    size_t length = typed[1] == '-' ? strcspn(typed, "=") : 2;
    text_format(name, sizeof name, "%.*s", (int)length, typed);
    *ret_value = typed[length] ? typed + length + (typed[length] == '=') : NULL;
    struct suggestion suggestion = {.typed = typed[1] == '-' ? name : typed};
    for (*ret_flag = 0; *ret_flag < FLAG_COUNT; (*ret_flag)++) {
        const struct flag_info *info = &flags[*ret_flag];
        if (!takes(command, *ret_flag)) continue;
        if (text_equals(name, info->name) ||
            (info->brief && text_equals(name, info->brief) && (info->value || !*ret_value)))
            return true;
        suggestion_offer(&suggestion, info->name);
    }
    return fail(err, ERROR_INVALID, "%s has no option %.80s%s", command->name, suggestion.typed,
                text_of_suggestion(suggestion.best).text);
}

static bool take(struct arguments *arguments, enum flag flag, const char *value,
                 struct error *err) {
    const struct flag_info *info = &flags[flag];
    bool repeated = arguments->given >> flag & 1;
    arguments->given |= UINT64_C(1) << flag;
    arguments->texts[flag] = value;
    if (!info->value) return !value || fail(err, ERROR_INVALID, "%s takes no value", info->name);
    if (!value || !*value) return fail(err, ERROR_INVALID, "%s needs a value", info->name);
    if (flag == FLAG_TARGET_ARCH) return arch_add_all(&arguments->target_archs, value, err);
    if (repeated) return fail(err, ERROR_INVALID, "%s is given twice", info->name);
    return !info->value->parse || info->value->parse(value, &arguments->numbers[flag]) ||
           fail(err, ERROR_INVALID, "%s takes a value such as %s, not \"%.80s\"", info->name,
                info->value->example, value);
}

static bool check_words(const struct command *command, struct text_list words, struct error *err) {
    if (words.count < command->min_operands)
        return fail(err, ERROR_INVALID, "%s needs to be told which", command->name);
    for (size_t i = 0; words.count; i++) {
        const char *word = list_next(&words);
        /* As from a shell variable that is not set, which must not come to mean everything. */
        if (!*word) return fail(err, ERROR_INVALID, "an argument is empty");
        if (i == command->max_operands)
            return fail(err, ERROR_INVALID, "\"%.80s\" is one argument too many", word);
    }
    return true;
}

bool arguments_parse(const struct command *command, int argc, char **argv,
                     struct arguments *ret_arguments, struct error *err) {
    *ret_arguments = (struct arguments){.words = LIST_BUILDER_UP_TO(LIMIT_REQUEST),
                                        .target_archs = LIST_BUILDER_UP_TO(MIB)};
    bool flags_ended = false;
    for (int i = 1; i < argc; i++) {
        enum flag flag;
        const char *value;
        if (flags_ended || argv[i][0] != '-' || !argv[i][1]) {
            list_add(&ret_arguments->words, argv[i]);
        } else if (text_equals(argv[i], "--")) {
            flags_ended = true;
        } else {
            if (!identify(command, argv[i], &flag, &value, err)) return false;
            /* In `--arch --dry-run`, the second is no architecture. */
            if (flags[flag].value && !value && i + 1 < argc && !text_after(argv[i + 1], "--"))
                value = argv[++i];
            if (!take(ret_arguments, flag, value, err)) return false;
        }
    }
    if (ret_arguments->words.items.error) return fail_memory(err);
    return check_words(command, list_built(&ret_arguments->words), err);
}

void arguments_free(struct arguments *arguments) {
    list_builder_free(&arguments->words);
    list_builder_free(&arguments->target_archs);
}

bool flag_choose(const char *flag, const char *typed, const char *const *choices, size_t *ret_index,
                 struct error *err) {
    struct suggestion suggestion = {.typed = typed};
    char all[128] = "";
    for (*ret_index = 0; choices[*ret_index]; (*ret_index)++) {
        const char *choice = choices[*ret_index];
        if (suggestion_offer(&suggestion, choice) && !suggestion.distance) return true;
        text_format(all + strlen(all), sizeof all - strlen(all), "%s%s", *all ? ", " : "", choice);
    }
    return fail(err, ERROR_INVALID, "%s takes one of %s, and not \"%.80s\"%s", flag, all, typed,
                text_of_suggestion(suggestion.best).text);
}
