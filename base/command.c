#include "base/command.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"

/* "" at the end. */
static const char *next_argument(struct slice *rest) {
    const char *argument = (const char *)rest->at;
    const char *end = rest->size ? memchr(argument, '\0', rest->size) : NULL;
    if (!end) return "";
    *rest = slice_from(*rest, (size_t)(end - argument) + 1);
    return argument;
}

/* Sets `*ret_option` to "-m " for a module. The code after -c is left out. */
static const char *python_script(struct slice rest, const char **ret_option) {
    const char *argument;
    while (*(argument = next_argument(&rest)) == '-') {
        if (!argument[1] || argument[1] == '-') return "";
        const char *letter = argument + strcspn(argument, "cmWX");
        if (!*letter) continue;
        if (*letter == 'c') return "-c";
        const char *value = letter[1] ? letter + 1 : next_argument(&rest);
        if (*letter != 'm') continue;
        *ret_option = "-m ";
        return value;
    }
    return basename(argument);
}

static bool is_script(const char *argument) {
    static const char *const extensions[] = {".py", ".sh", ".jl", ".js", ".rb", ".pl", ".R"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (text_ends_with(argument, extensions[i])) return !strpbrk(argument, " =");
    return false;
}

/* A program that sets its own title puts all of it, arguments too, in the place of its name. */
static struct slice program_name(const char *first) {
    if (strchr(first, ' ') && access(first, X_OK) < 0) {
        struct slice word = text_next_item(&first, " ");
        const uint8_t *slash = word.size ? memrchr(word.at, '/', word.size) : NULL;
        return slash ? slice_from(word, (size_t)(slash + 1 - word.at)) : word;
    }
    return slice_of_text(basename(first));
}

struct short_command command_shorten(struct slice arguments) {
    struct slice program = program_name(next_argument(&arguments));
    const char *option = "", *script = "";
    if (slice_starts_with(program, "python", strlen("python"))) {
        script = python_script(arguments, &option);
    } else {
        const char *first = next_argument(&arguments);
        if (slice_is(program, "kiln") || is_script(first)) script = basename(first);
    }
    struct short_command command;
    char whole[2 * sizeof command.text];
    text_format(whole, sizeof whole, "%.*s%s%s%s", (int)program.size, program.at,
                *script ? " " : "", *script ? option : "", script);
    text_shorten(command.text, sizeof command.text, whole);
    return command;
}

static struct short_command read_own_command(void) {
    uint8_t arguments[PATH_MAX];
    int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, arguments, sizeof arguments);
    fd_close(&fd);
    struct slice name = slice_of_text(program_invocation_name);
    name.size++;
    return command_shorten(size > 0 ? (struct slice){arguments, (size_t)size} : name);
}

/* Not pthread_once, which before glibc 2.34 is in a library that the drop-in does not load. */
const char *command_of_self(void) {
    static _Thread_local struct short_command own;
    if (!*own.text) own = read_own_command();
    return own.text;
}
