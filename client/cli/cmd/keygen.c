#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "client/cli/cli.h"
#include "proto/keyring.h"

static bool write_new(const char *path, mode_t mode, const char *key, struct error *err) {
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 && errno == EEXIST)
        return fail(err, ERROR_INVALID, "%s exists, and is kept; name another file", path);
    bool ok = fd >= 0 && dprintf(fd, "%s\n", key) > 0 && fsync(fd) == 0;
    if (!ok) error_set_errno(err, ERROR_IO, "cannot write %s", path);
    if (!ok && fd >= 0) unlink(path);
    fd_close(&fd);
    return ok;
}

static bool keygen(const struct arguments *arguments, struct report *report) {
    const char *secret_path = arguments->operand_count ? arguments->operands[0] : "kiln.key";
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
    report_printf(report, "%s is for KILN_SIGNING_KEY, and is secret\n", escaped(secret_path));
    report_printf(report, "%s is for KILN_TRUSTED_KEYS, and holds\n%s\n", escaped(public_path),
                  public.text);
    return true;
}

const struct command keygen_command = {
    .name = "keygen",
    .summary = "make a key that signs remote entries and bundles",
    .synopsis = "kiln keygen [FILE] [--json]",
    .description =
        "Writes a new Ed25519 secret key for KILN_SIGNING_KEY to FILE, by default kiln.key, and "
        "its public key for KILN_TRUSTED_KEYS to FILE.pub. It replaces no file.",
    .example = "kiln keygen ci.key && export KILN_SIGNING_KEY=$PWD/ci.key",
    .flags = FLAGS(&flag_json),
    .report = keygen,
    .max_operands = 1};
