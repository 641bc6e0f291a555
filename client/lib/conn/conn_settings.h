/* This process's settings on a new connection. The client settings are sent, if the daemon can
 * honour them. The daemon settings are only compared, for a notice. */
#pragma once

#include "client/lib/conn/daemon_conn.h"

/* Whether any setting that concerns a daemon has been given a value. */
bool settings_concern_daemon(void);

/* Fails if the daemon would ignore a setting that must hold: with ERROR_PROTOCOL if it is too old,
 * else with ERROR_INVALID. */
bool daemon_conn_check_settings(const struct daemon_conn *conn, struct error *err);

/* Checks the settings as above, and sends them unless the daemon is the service. */
bool daemon_conn_send_settings(const struct daemon_conn *conn, struct error *err);

/* Leaves a notice if this process has set what is the daemon's to choose, and to another value,
 * or has named paths that the daemon will open in another mount namespace. */
void daemon_conn_compare_settings(const struct daemon_conn *conn);

/* Returns that notice once, and otherwise NULL. A process gets at most one. */
const char *settings_take_notice(void);
