#include "client/lib/toolkit/bundled_headers.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/process.h"
#include "base/text.h"
#include "client/lib/toolkit/install.h"
#include "proto/tools/options.h"

#define BLANKS " \t"

/* Unpacking makes about 2,400 files, which is slow on a network file system. */
#define INSTALL_TIMEOUT_MS 600000

bool has_bundled_headers(const struct compiler *nvrtc) {
    return nvrtc->major * 100 + nvrtc->minor >= 1303;
}

static bool marker_names_release(const struct compiler *nvrtc, const char *dir) {
    char path[PATH_MAX], release[96];
    struct buffer marker = BUFFER_UP_TO(4 * KIB);
    text_format(release, sizeof release, "\nformat_version=1\ncuda_major=%u\ncuda_minor=%u\n",
                nvrtc->major, nvrtc->minor);
    bool names = text_format(path, sizeof path, "%s/.nvrtc_headers_version", dir) &&
                 file_read(path, &marker, &(struct error){0}) &&
                 slice_contains(buffer_slice(&marker), release);
    buffer_free(&marker);
    return names;
}

/* Whether NVRTC would find nothing to do: it can open its lock file for writing, and then finds its
 * own release in the marker. This only saves starting a process. NVRTC judges every other case. */
static bool is_installed(const struct compiler *nvrtc, const char *dir) {
    char path[PATH_MAX];
    if (!text_format(path, sizeof path, "%s/.nvrtc_install.lock", dir)) return false;
    int lock = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY);
    bool is_locked = lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) == 0;
    bool installed = is_locked && marker_names_release(nvrtc, dir);
    /* Closing is not enough if another thread has forked. */
    if (is_locked) flock(lock, LOCK_UN);
    fd_close(&lock);
    return installed;
}

static bool fail_to_install(const char *dir, const char *cause, struct error *err) {
    const char *rest = text_after(cause, "nvrtc: error: ");
    if (rest) cause = rest;
    return fail(err, ERROR_OPTION, "cannot put NVRTC's bundled headers in %.200s: %.*s", dir,
                (int)strcspn(cause, "\n"), cause);
}

static bool install_in_child(const struct compiler *nvrtc, const char *dir, struct error *err) {
    char worker[PATH_MAX];
    if (!install_find("lib/kiln/kiln-worker", worker))
        return fail(err, ERROR_DAEMON, "there is no kiln-worker to unpack NVRTC's bundled headers");
    const char *argv[] = {worker, INSTALL_HEADERS_FLAG, nvrtc->library, nvrtc->builtins, dir, NULL};
    struct process_output output;
    bool ok = process_run(argv, INSTALL_TIMEOUT_MS, CAPTURE_LINE, &output, err);
    const char *line = buffer_string(&output.out);
    if (ok && !text_equals(line, INSTALL_HEADERS_DONE))
        ok = fail_to_install(dir, *line ? line : "kiln-worker ended without an answer", err);
    process_output_free(&output);
    return ok;
}

bool bundled_headers_install(const struct compiler *nvrtc, install_headers_fn *loaded,
                             const char *dir, struct error *err) {
    if (!loaded) return is_installed(nvrtc, dir) || install_in_child(nvrtc, dir, err);
    const char *cause = NULL;
    return loaded(dir, 0, &cause) == 0 || fail_to_install(dir, cause ? cause : "it failed", err);
}

/* NVRTC takes only this spelling. It trims the blanks around an option, but none after the "=". */
static struct slice dir_of_option(const char *text) {
    const char *dir = text_after(text + strspn(text, BLANKS), "--use-bundled-headers=");
    size_t length = dir ? strlen(dir) : 0;
    while (length && strchr(BLANKS, dir[length - 1])) length--;
    return (struct slice){(const uint8_t *)dir, length};
}

static void add_include_option(struct list_builder *out, const char *dir, const char *below) {
    char option[2 * PATH_MAX];
    text_format(option, sizeof option, BUNDLED_INCLUDE_PREFIX "%s%s", dir, below);
    list_add(out, option);
}

bool bundled_headers_expand(const struct compiler *nvrtc, install_headers_fn *loaded,
                            struct text_list given, struct list_builder *out,
                            char ret_dir[PATH_MAX], struct error *err) {
    *ret_dir = '\0';
    if (!has_bundled_headers(nvrtc) || !slice_contains(given.items, "-bundled-")) {
        list_add_all(out, given);
        return true;
    }
    for (struct tool_option option; option_next(&given, &option);) {
        struct slice named = dir_of_option(option.text);
        if (!named.size) {
            list_add_option(out, &option);
            continue;
        }
        char dir[PATH_MAX];
        if (!text_format(dir, sizeof dir, "%.*s", (int)named.size, named.at))
            return fail_to_install(dir, "the path is too long", err);
        if (!bundled_headers_install(nvrtc, loaded, dir, err)) return false;
        add_include_option(out, dir, "");
        add_include_option(out, dir, "/cccl");
        if (!*ret_dir) text_format(ret_dir, PATH_MAX, "%s", dir);
    }
    return true;
}
