#include "cache/remote/http/aws_profile.h"

#include <sys/stat.h>

#include "base/fs.h"
#include "base/text.h"
#include "cache/remote/http/aws_ini.h"
#include "proto/client_settings.h"

#define FILE_LIMIT (4 * MIB)

struct aws_file {
    char path[PATH_MAX];
    struct buffer text;
    struct slice section; /* the profile's */
};

struct aws_files {
    struct aws_file credentials, config;
};

/* A path that starts with ~/ is in the client's home directory, and names nothing without one. */
static bool locate(struct text_list variables, const char *variable, const char *usual_path,
                   char out[PATH_MAX]) {
    const char *path = remote_variable(variables, variable);
    if (!path) path = usual_path;
    const char *home = remote_variable(variables, "HOME"), *in_home = text_after(path, "~/");
    if (home && in_home) return text_format(out, PATH_MAX, "%s/%s", home, in_home);
    return text_format(out, PATH_MAX, "%s", path) && !in_home;
}

/* As in the AWS CLI, whatever is not a regular file counts as absent. So does a file in a home
 * directory that the user may not enter, which is common in containers. */
static bool read_file(struct text_list variables, const char *variable, const char *usual_path,
                      struct aws_file *file, struct error *err) {
    struct stat status;
    if (!locate(variables, variable, usual_path, file->path)) return true;
    if (stat(file->path, &status) < 0 || !S_ISREG(status.st_mode)) return true;
    bool ok = file_read(file->path, &file->text, err);
    if (ok && !encoding_normalize(&file->text))
        ok = fail_errno(err, ERROR_INVALID, "cannot read %s", file->path);
    if (!ok) client_settings_free(&file->text);
    return ok;
}

static void find_sections(struct aws_files *files, const char *name) {
    struct slice config = buffer_slice(&files->config.text);
    files->credentials.section = ini_section(buffer_slice(&files->credentials.text), "", name);
    files->config.section = ini_section(config, "profile", name);
    if (!files->config.section.at && text_equals(name, "default"))
        files->config.section = ini_section(config, "", name);
}

static struct slice value_of(const struct aws_files *files, const char *key) {
    struct slice value = ini_value(files->credentials.section, key);
    return value.size ? value : ini_value(files->config.section, key);
}

static bool fail_too_long(const struct aws_profile *profile, struct error *err) {
    return fail(err, ERROR_INVALID, "a value in the AWS profile \"%s\" is too long", profile->name);
}

/* An endpoint for S3 alone, from the section that `services` names, comes before a general one. */
static struct slice endpoint_of(const struct aws_files *files) {
    char name[256];
    struct slice services = {0};
    if (ini_copy(value_of(files, "services"), name, sizeof name) && *name)
        services = ini_section(buffer_slice(&files->config.text), "services", name);
    struct slice endpoint = ini_value(ini_value(services, "s3"), "endpoint_url");
    return endpoint.size ? endpoint : value_of(files, "endpoint_url");
}

static bool read_location(const struct aws_files *files, struct aws_profile *profile,
                          struct error *err) {
    if (ini_copy(value_of(files, "region"), profile->region, sizeof profile->region) &&
        ini_copy(endpoint_of(files), profile->endpoint, sizeof profile->endpoint) &&
        ini_copy(value_of(files, "ca_bundle"), profile->ca_file, sizeof profile->ca_file))
        return true;
    return fail_too_long(profile, err);
}

static bool has_keys(const struct aws_file *file) {
    return ini_value(file->section, "aws_access_key_id").size ||
           ini_value(file->section, "aws_secret_access_key").size;
}

static bool read_keys(const struct aws_file *file, struct aws_profile *profile, struct error *err) {
    struct aws_keys *keys = &profile->keys;
    struct slice lines = file->section;
    if (!ini_copy(ini_value(lines, "aws_access_key_id"), keys->id, sizeof keys->id) ||
        !ini_copy(ini_value(lines, "aws_secret_access_key"), keys->secret, sizeof keys->secret) ||
        !ini_copy(ini_value(lines, "aws_session_token"), keys->token, sizeof keys->token))
        return fail_too_long(profile, err);
    if (*keys->id && *keys->secret) return true;
    return fail(err, ERROR_INVALID,
                "the AWS profile \"%s\" in %s needs both aws_access_key_id and "
                "aws_secret_access_key",
                profile->name, file->path);
}

/* A default profile that nobody named may be unrelated to the bucket, which may be public. */
static bool go_without_keys(const struct aws_profile *profile, bool is_named, const char *key,
                            struct error *err) {
    if (!is_named) return true;
    return fail(err, ERROR_INVALID,
                "the AWS profile \"%s\" has %s, which Kiln cannot use itself; set AWS_PROFILE to "
                "another profile that has `credential_process = aws configure export-credentials "
                "--profile %s --format process`",
                profile->name, key, profile->name);
}

/* The order is the AWS CLI's, except that single sign-on comes last: tools that log in for other
 * programs put their keys or their command beside its settings. Keys beside a role are not the
 * role's. */
static bool read_credentials(const struct aws_files *files, bool is_named,
                             struct aws_profile *profile, struct error *err) {
    static const char *const role_keys[] = {"web_identity_token_file", "role_arn"};
    static const char *const sso_keys[] = {"sso_session", "sso_start_url", "sso_account_id",
                                           "sso_role_name", "login_session"};
    for (size_t i = 0; i < COUNT_OF(role_keys); i++)
        if (value_of(files, role_keys[i]).size)
            return go_without_keys(profile, is_named, role_keys[i], err);
    if (has_keys(&files->credentials)) return read_keys(&files->credentials, profile, err);
    if (!ini_copy(value_of(files, "credential_process"), profile->command, sizeof profile->command))
        return fail_too_long(profile, err);
    if (*profile->command) return true;
    if (has_keys(&files->config)) return read_keys(&files->config, profile, err);
    for (size_t i = 0; i < COUNT_OF(sso_keys); i++)
        if (value_of(files, sso_keys[i]).size)
            return go_without_keys(profile, is_named, sso_keys[i], err);
    if (!is_named) return true;

    bool exists = files->credentials.section.at || files->config.section.at;
    return fail(err, ERROR_INVALID,
                "the AWS profile \"%s\" %s in %s or %s; give it keys, or a credential_process such "
                "as `aws configure export-credentials --profile OTHER --format process`",
                profile->name, exists ? "has no credentials" : "is not", files->credentials.path,
                files->config.path);
}

bool aws_profile_read(struct text_list variables, bool needs_keys, struct aws_profile *ret_profile,
                      struct error *err) {
    const char *named = remote_variable(variables, "AWS_PROFILE");
    if (!named) named = remote_variable(variables, "AWS_DEFAULT_PROFILE");
    const char *name = named ? named : "default";
    *ret_profile = (struct aws_profile){0};
    text_shorten(ret_profile->name, sizeof ret_profile->name, name);

    struct aws_files files = {.credentials.text = BUFFER_UP_TO(FILE_LIMIT),
                              .config.text = BUFFER_UP_TO(FILE_LIMIT)};
    bool are_read = read_file(variables, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials",
                              &files.credentials, err);
    are_read &= read_file(variables, "AWS_CONFIG_FILE", "~/.aws/config", &files.config, err);
    find_sections(&files, name);
    bool ok = read_location(&files, ret_profile, err);
    if (ok && needs_keys) ok = are_read && read_credentials(&files, named, ret_profile, err);
    client_settings_free(&files.credentials.text);
    client_settings_free(&files.config.text);
    return ok;
}
