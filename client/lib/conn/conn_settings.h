/* This process's settings on a new connection: whether the daemon can honour those that are a
 * client's, sending them, and noting which of the others it has a different value for. */
#pragma once

#include "client/lib/conn/connect.h"

/* Whether any setting that concerns a daemon has been given a value. */
bool settings_concern_daemon(void);

/* Reads the welcome's `setting_tags` into the line. */
void daemon_conn_take_setting_tags(struct daemon_conn *conn, struct slice tags);

/* Fails if the daemon would ignore a setting that must hold: with ERROR_PROTOCOL if it is too old,
 * else with ERROR_INVALID. `is_named` says that it is KILN_SERVER. */
bool daemon_conn_check_settings(const struct daemon_conn *conn, bool is_named, struct error *err);

/* Checks them as above, and sends them unless the daemon is the service. */
bool daemon_conn_send_settings(const struct daemon_conn *conn, bool is_named, struct error *err);

/* Leaves a notice if this process has set what is the daemon's to choose, and to another value,
 * or has named paths that the daemon will open in another mount namespace. */
void daemon_conn_compare_settings(const struct daemon_conn *conn, bool is_named);

/* That notice. A process gets at most one, and it is returned once. Else NULL. */
const char *settings_take_notice(void);
