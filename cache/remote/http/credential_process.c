#include "cache/remote/http/credential_process.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "proto/client_settings.h"
#include "proto/json.h"

#define MAX_WORDS 128
#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

/* Reads ISO 8601, as in "2030-01-02T03:04:05.678+01:00". A time without a zone is in UTC. */
static bool parse_time(const char *text, int64_t *ret_ms) {
    struct tm time = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &time);
    if (!rest || (*rest != 'T' && *rest != ' ')) return false;
    rest = strptime(rest + 1, "%H:%M:%S", &time);
    if (rest && *rest == '.') rest += 1 + strspn(rest + 1, DIGITS);
    if (rest && *rest) rest = strptime(rest, "%z", &zone);
    if (!rest || *rest) return false;
    *ret_ms = ((int64_t)timegm(&time) - zone.tm_gmtoff) * 1000;
    return true;
}

static bool read_object(const cJSON *object, struct process_keys *keys, struct error *err) {
    const char *id = json_string(object, "AccessKeyId");
    const char *secret = json_string(object, "SecretAccessKey");
    if (json_count(object, "Version") != 1 || !*id || !*secret)
        return fail(err, ERROR_PROTOCOL,
                    "its output must be JSON with \"Version\": 1, AccessKeyId and SecretAccessKey");
    const cJSON *expiration = json_member(object, "Expiration");
    keys->expiry_ms = NEVER_EXPIRES;
    if (expiration && !cJSON_IsNull(expiration) &&
        !parse_time(json_string(object, "Expiration"), &keys->expiry_ms))
        return fail(err, ERROR_PROTOCOL,
                    "its Expiration must be a time such as 2030-01-02T03:04:05Z");
    return aws_keys_set(&keys->keys, id, secret, json_string(object, "SessionToken"), err);
}

bool credential_process_parse(const char *output, struct process_keys *ret_keys,
                              struct error *err) {
    cJSON *object = cJSON_ParseWithOpts(output, NULL, true);
    bool ok = read_object(object, ret_keys, err);
    JSON_EACH (member, object)
        if (member->valuestring) explicit_bzero(member->valuestring, strlen(member->valuestring));
    cJSON_Delete(object);
    return ok;
}

static bool is_program(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* posix_spawnp would search the daemon's PATH. Relative paths are not used, since the daemon does
 * not have its client's working directory. */
static bool find_program(const char *name, struct text_list variables, char out[PATH_MAX],
                         struct error *err) {
    if (*name == '/') return text_format(out, PATH_MAX, "%s", name);
    if (strchr(name, '/')) return fail(err, ERROR_INVALID, "%s must be an absolute path", name);
    const char *dirs = remote_variable(variables, "PATH");
    if (!dirs) dirs = DEFAULT_PATH;
    for (struct slice dir; (dir = text_next_item(&dirs, ":")).size;) {
        bool fits = text_format(out, PATH_MAX, "%.*s/%s", (int)dir.size, dir.at, name);
        if (fits && *out == '/' && is_program(out)) return true;
    }
    return fail(err, ERROR_NOT_FOUND, "%s is not on PATH", name);
}

static bool read_output(struct process_output *output, const char *name, struct process_keys *keys,
                        struct error *err) {
    if (output->status != 0)
        return fail(err, ERROR_IO, "%s ended with status %d; run it yourself to see why", name,
                    output->status);
    if (!credential_process_parse(buffer_string(&output->out), keys, err)) return false;
    if (keys->expiry_ms > clock_wall_us() / 1000) return true;
    return fail(err, ERROR_IO, "%s gave keys that have expired; log in again, or check the clock",
                name);
}

bool credential_process_run(const struct credential_process *process, struct process_keys *ret_keys,
                            struct error *err) {
    char line[PATH_MAX], program[PATH_MAX], *words[MAX_WORDS + 1];
    if (!text_format(line, sizeof line, "%s", process->command) ||
        !text_split_words(line, words, COUNT_OF(words)) || !words[0])
        return fail(err, ERROR_INVALID, "it has an open quote, or is too long");
    /* NAME=VALUE would be taken for the program, whose name errors repeat. */
    if (*words[0] != '/' && strchr(words[0], '='))
        return fail(err, ERROR_INVALID, "no shell runs it, so put `env` before its variables");
    if (!find_program(words[0], process->variables, program, err)) return false;

    const char **environment = must(list_to_array(process->variables));
    /* Detached, so that it cannot wait for an answer on the daemon's terminal. */
    struct process_spec spec = {.program = program,
                                .argv = (const char *const *)words,
                                .environment = (char *const *)environment,
                                .detaches = true};
    struct process_output output;
    bool ok = process_capture(spec, process->timeout_ms, CAPTURE_ALL, &output, err) &&
              read_output(&output, words[0], ret_keys, err);
    client_settings_free(&output.out);
    client_settings_free(&output.err);
    free(environment);
    return ok;
}
