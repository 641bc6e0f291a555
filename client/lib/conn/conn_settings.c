#include "client/lib/conn/conn_settings.h"

#include <stdatomic.h>

#include "base/fs.h"
#include "base/text.h"
#include "proto/client_settings.h"
#include "proto/exec_context.h"
#include "proto/message.h"

static struct error notice;
enum notice_state { NOTICE_NONE, NOTICE_BEING_WRITTEN, NOTICE_READY, NOTICE_TAKEN };
static _Atomic enum notice_state notice_state;

static bool is_set(enum setting setting) {
    return setting_value(setting).source != FROM_TABLE;
}

bool settings_concern_daemon(void) {
    for (enum setting each = FIRST_DAEMON_SETTING; each < SETTING_COUNT; each++)
        if (is_set(each)) return true;
    return false;
}

static bool is_named_server(const struct daemon_conn *conn) {
    return conn->candidate == CANDIDATE_SERVER;
}

static bool differs(const struct daemon_conn *conn, enum setting setting) {
    char dir[PATH_MAX] = "";
    if (setting_has_relative_path(setting)) path_make_absolute("", dir);
    return setting_tag(setting, dir) != conn->setting_tags[setting];
}

/* Whether the value names a file or a server, which only the user's own rights may open. */
static bool names_file_or_server(enum setting setting) {
    unsigned kind = setting_table[setting].kind;
    if (kind == KIND_URL) return env_switch_is_on(setting_text(setting));
    return kind == KIND_PATH || kind == KIND_PATHS;
}

/* The service is sent nothing, so it honours a setting only if its own has the same effect. What
 * the system's kiln.conf says is the service's own. */
static bool service_honours(const struct daemon_conn *conn, enum setting setting) {
    if (!setting_is_personal(setting)) return true;
    if (conn->version < VERSION_WITH_SETTINGS || names_file_or_server(setting)) return false;
    bool has_remote = conn->setting_tags[SETTING_REMOTE];
    return !has_remote || !differs(conn, setting);
}

static bool is_other_machine(const struct daemon_conn *conn) {
    return is_named_server(conn) &&
           (!conn->mounts_tag || conn->mounts_tag != exec_context_mounts_tag());
}

static bool check_setting(const struct daemon_conn *conn, enum setting setting, struct error *err) {
    const char *variable = setting_table[setting].variable;
    if (conn->is_service)
        return service_honours(conn, setting) ||
               fail(err, ERROR_INVALID, "the system service cannot use your %s", variable);
    if (conn->version < VERSION_WITH_SETTINGS)
        return fail(err, ERROR_PROTOCOL,
                    "the running daemon is an older release, which would ignore your %s; %s",
                    variable, is_named_server(conn) ? "upgrade it" : "run `kiln stop`");
    /* A path, a host's name or a proxy may mean something else on another machine. The trusted keys
     * travel as their files' content, and are no secret. */
    bool is_local = setting != SETTING_TRUSTED_KEYS && names_file_or_server(setting);
    if (!is_other_machine(conn) || !is_local || !differs(conn, setting)) return true;
    return fail(err, ERROR_INVALID,
                "it is on another machine or in another container, so it cannot use your %s; "
                "set that there, and unset it here",
                variable);
}

static const char *own_bundles(const struct daemon_conn *conn) {
    return conn->own ? conn->own->bundles : NULL;
}

static bool check_own_bundles(const struct daemon_conn *conn, struct error *err) {
    if (!own_bundles(conn)) return true;
    if (conn->version < VERSION_WITH_SETTINGS)
        return fail(err, ERROR_PROTOCOL,
                    "the running daemon is an older release, which would ignore the bundle %s",
                    own_bundles(conn));
    if (!conn->is_service && !is_other_machine(conn)) return true;
    return fail(err, ERROR_INVALID, "it cannot open the bundle %s", own_bundles(conn));
}

bool daemon_conn_check_settings(const struct daemon_conn *conn, struct error *err) {
    if (!check_own_bundles(conn, err)) return false;
    for (enum setting each = FIRST_CLIENT_SETTING; each < SETTING_COUNT; each++)
        if (is_set(each) && !check_setting(conn, each, err)) return false;
    return true;
}

/* Nothing answers the message, so that it adds no round trip. */
bool daemon_conn_send_settings(const struct daemon_conn *conn, struct error *err) {
    if (!daemon_conn_check_settings(conn, err)) return false;
    if (conn->is_service || conn->version < VERSION_WITH_SETTINGS) return true;
    struct buffer payload = BUFFER_UP_TO(LIMIT_SETTINGS);
    client_settings_read(&payload, is_named_server(conn) ? SETTINGS_INHERIT : 0, own_bundles(conn),
                         is_other_machine(conn));
    bool ok = payload.error == BUFFER_OVER_LIMIT
                  ? fail(err, ERROR_LIMIT, "the settings and their files of keys are over %s",
                         text_of_size(LIMIT_SETTINGS).text)
                  : stream_send_buffer(&conn->stream, OP_SETTINGS, 0, &payload, err);
    client_settings_free(&payload);
    return ok;
}

/* The system's kiln.conf does not speak for a daemon that somebody else configures. */
static bool is_overruled(const struct daemon_conn *conn, enum setting setting) {
    bool is_for_service = setting >= FIRST_SERVICE_SETTING && setting < FIRST_FIXED_SETTING;
    if (is_for_service && !conn->is_service) return false;
    bool is_configured_by_others = conn->is_service || is_named_server(conn);
    bool is_chosen = is_configured_by_others ? setting_is_personal(setting) : is_set(setting);
    return is_chosen && differs(conn, setting);
}

static void append_part(char *text, size_t size, const char *separator, const char *part) {
    size_t length = strlen(text);
    if (*part) text_format(text + length, size - length, "%s%s", length ? separator : "", part);
}

/* Leaves `out` as it is if no setting is overruled. */
static void describe_overruled(const struct daemon_conn *conn, struct error *out) {
    char names[256] = "";
    for (enum setting each = FIRST_DAEMON_SETTING; each < FIRST_CLIENT_SETTING; each++)
        if (is_overruled(conn, each))
            append_part(names, sizeof names, ", ", setting_table[each].variable);
    if (!*names) return;

    const char *daemon = "the running daemon", *remedy = "until `kiln stop`";
    if (conn->is_service) {
        daemon = "the system service";
        remedy = is_named_server(conn) ? "there" : "unless you set KILN_SERVICE=off";
    } else if (is_named_server(conn)) {
        daemon = "the daemon of KILN_SERVER";
        remedy = "there";
    }
    error_set(out, ERROR_INVALID, "%s has a different %s; yours has no effect %s", daemon, names,
              remedy);
}

void daemon_conn_compare_settings(const struct daemon_conn *conn) {
    if (conn->version < VERSION_WITH_SETTINGS) return;
    struct error overruled = {0};
    describe_overruled(conn, &overruled);
    if (!overruled.code) return;

    enum notice_state expected = NOTICE_NONE;
    if (!atomic_compare_exchange_strong(&notice_state, &expected, NOTICE_BEING_WRITTEN)) return;
    notice = overruled;
    notice_state = NOTICE_READY;
}

const char *settings_take_notice(void) {
    enum notice_state expected = NOTICE_READY;
    if (!atomic_compare_exchange_strong(&notice_state, &expected, NOTICE_TAKEN)) return NULL;
    return notice.text;
}
