#include "client/cli/service.h"

#include <pwd.h>
#include <unistd.h>

#include "client/lib/conn/conn_pool.h"
#include "client/lib/toolkit/toolkit.h"
#include "proto/endpoint.h"

/* The connection stays, for the queries that follow. */
static bool reach_service(struct daemon_conn *ret_conn) {
    struct error ignored;
    const char *path = endpoint_service_path();
    if (!setting_text(SETTING_SERVER) && (!path || access(path, F_OK) < 0)) return false;
    struct pooled_conn *pooled =
        conn_pool_take(&(struct connect_options){.mode = CONNECT_NO_FALLBACK}, &ignored);
    if (!pooled) return false;
    *ret_conn = pooled->conn;
    conn_pool_return(pooled, true);
    return ret_conn->is_service;
}

static bool query_first(const char *action, const char *const *words,
                        struct query_answer *ret_answer) {
    cJSON *query = query_new(action);
    json_add_count(query, "limit", 1);
    return query_try(query, words, ret_answer, &(struct error){0});
}

cJSON *service_list_users(const struct arguments *arguments) {
    struct query_answer answer;
    if (geteuid() != 0 || has_flag(arguments, &flag_user) ||
        !reach_service(&(struct daemon_conn){0}))
        return NULL;
    query_first("users", NULL, &answer);
    cJSON *users = cJSON_DetachItemFromObjectCaseSensitive(answer.json, "users");
    answer_free(&answer);
    if (cJSON_GetArraySize(users)) return users;
    cJSON_Delete(users);
    return NULL;
}

static bool has_match(uint64_t user, const char *const *words) {
    struct query_answer answer;
    query_set_user(user);
    bool has = query_first("list", words, &answer) &&
               cJSON_GetArraySize(json_member(answer.json, "entries"));
    answer_free(&answer);
    return has;
}

/* Root comes first in the list. */
void service_select_owner(const struct arguments *arguments) {
    cJSON *users = arguments->operand_count ? service_list_users(arguments) : NULL;
    if (!users) return;
    const cJSON *user = users->child;
    while (user && !has_match(json_count(user, "user"), arguments->operands)) user = user->next;
    if (!user) query_set_user(0);
    cJSON_Delete(users);
}

bool service_is_partial(struct error *ret_reason) {
#define HOW_TO_SEE "; set KILN_SERVICE=off to see its cache"
    struct daemon_conn conn;
    if (setting_text(SETTING_SERVER) || !reach_service(&conn)) return false;
    const struct toolkit *toolkit = toolkit_find(NULL, ret_reason);
    if (toolkit && !daemon_conn_suits(&conn, &(struct connect_options){
                                                 .compiler = text_tag(toolkit->nvrtc.identity)})) {
        error_set(ret_reason, ERROR_NO_COMPILER,
                  "the service lacks %s, so your own daemon compiles with that" HOW_TO_SEE,
                  toolkit->nvrtc.library);
        return true;
    }
    if (!daemon_connect_running(&conn, ret_reason)) return false;
    daemon_conn_close(&conn);
    error_set(ret_reason, ERROR_DAEMON,
              "your own daemon runs too, for what the service does not take" HOW_TO_SEE);
    return true;
}

const char *user_field(const cJSON *object) {
    char number[24];
    const struct passwd *known = getpwuid((uid_t)json_count(object, "user"));
    text_format(number, sizeof number, "%" PRIu64, json_count(object, "user"));
    return escaped(known ? known->pw_name : number);
}
