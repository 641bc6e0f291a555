#include "client/cli/input.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/fs.h"
#include "base/text.h"

static bool is_stdin(const char *path) {
    return text_equals(path, "-");
}

const char *input_name(const char *path) {
    return is_stdin(path) ? "stdin" : path;
}

bool input_read(const char *path, struct buffer *content, struct error *err) {
    if (is_stdin(path)
            ? fd_read_all(STDIN_FILENO, content) || fail_errno(err, ERROR_IO, "cannot read stdin")
            : file_read(path, content, err))
        return true;
    if (errno == EISDIR)
        return fail(err, ERROR_IO, "%s is a directory; name a source file", input_name(path));
    if (errno == EFBIG)
        return fail(err, ERROR_LIMIT, "%s is over the limit of %s; split the program",
                    input_name(path), text_of_size(content->limit).text);
    return fail(err, ERROR_IO, "%s; check the path and its permissions", err->text);
}

bool inputs_check(struct text_list paths, const char *output, struct error *err) {
    struct stat in, out;
    bool exists = output && stat(output, &out) == 0 && S_ISREG(out.st_mode), has_stdin = false;
    for (const char *path; (path = list_next(&paths)); has_stdin |= is_stdin(path)) {
        if (has_stdin && is_stdin(path))
            return fail(err, ERROR_INVALID, "stdin can be read only once");
        if (exists && (is_stdin(path) ? fstat(STDIN_FILENO, &in) : stat(path, &in)) == 0 &&
            in.st_dev == out.st_dev && in.st_ino == out.st_ino)
            return fail(err, ERROR_INVALID, "writing %s would overwrite the source", output);
    }
    return true;
}

bool input_read_source(const char *path, struct buffer *text, kiln_source *source,
                       struct error *err) {
    if (!input_read(path, text, err)) return false;
    source->name = input_name(path);
    /* With the NUL that ends it, so that one at the end of the file is seen as one too many. What
     * cannot be decoded is left for the library to refuse. */
    source->text_size = encoding_normalize(text) ? text->size + 1 : text->size;
    source->text = buffer_string(text);
    return true;
}
