#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fs.h"
#include "client/cli/report.h"
#include "proto/keys.h"

static bool write_new(const char *path, mode_t mode, const char *key, struct error *err) {
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 && errno == EEXIST)
        return fail(err, ERROR_INVALID, "%s exists, and is kept; name another file", path);
    bool ok = (fd >= 0 && dprintf(fd, "%s\n", key) > 0 && fsync(fd) == 0) ||
              fail_errno(err, ERROR_IO, "cannot write %s", path);
    if (!ok && fd >= 0) unlink(path);
    fd_close(&fd);
    return ok;
}

static bool keygen(const struct arguments *arguments, struct report *report) {
    struct text_list words = list_built(&arguments->words);
    const char *secret_path = words.count ? list_next(&words) : "kiln.key";
    char public_path[PATH_MAX + 8];
    struct key_text public, secret;
    text_format(public_path, sizeof public_path, "%s.pub", secret_path);
    if (sodium_init() < 0) return fail(&report->err, ERROR_IO, "cannot start libsodium");
    keys_generate(&public, &secret);
    if (!write_new(secret_path, 0600, secret.text, &report->err)) return false;
    if (!write_new(public_path, 0644, public.text, &report->err)) {
        unlink(secret_path);
        return false;
    }
    json_add_text(report->root, "secret_file", secret_path);
    json_add_text(report->root, "public_file", public_path);
    json_add_text(report->root, "public_key", public.text);
    if (report_begin_text(report))
        printf("%s is for KILN_SIGNING_KEY, and is secret\n%s is for KILN_TRUSTED_KEYS, and holds\n"
               "%s\n",
               escaped(secret_path), escaped(public_path), public.text);
    return true;
}

const struct command keygen_command = {
    .name = "keygen",
    .summary = "make a key that signs shared entries and bundles",
    .help =
        "Usage: kiln keygen [FILE] [--json]\n"
        "\n"
        "Writes a new secret key to FILE, by default kiln.key, and its public key to FILE.pub.\n"
        "It replaces no file.\n",
    .example = "  kiln keygen ci.key && export KILN_SIGNING_KEY=$PWD/ci.key\n",
    .report = keygen,
    .max_operands = 1};
