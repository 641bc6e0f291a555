/* http:// and https://, for any server that gives back with GET what it took with PUT. */
#include "cache/remote/http/http_client.h"

#ifdef HAS_CURL
#include "base/fs.h"
#include "base/text.h"
#include "proto/limits.h"

static bool configure(struct remote_config *base, struct error *err) {
    struct http_config *config = (struct http_config *)base;
    if (*base->url.query) return fail(err, ERROR_INVALID, "an HTTP URL cannot have a query");
    config->server = base->url;
    return http_configure(config, err);
}

static bool fail_status(const struct http_request *request, long status, struct error *err) {
    const char *hint = "";
    if (status == 401 || status == 403) hint = "; check the user and password";
    if (status / 100 == 3) hint = "; give the URL that it redirects to";
    if (status == 405) hint = "; it must allow that method";
    if (status == 413) hint = "; it must allow larger bodies";
    return fail(err, status == 413 ? ERROR_LIMIT : ERROR_IO,
                "the server answered %s with status %ld%s", request->method, status, hint);
}

static bool get(struct remote *remote, const char *name, struct block **ret_object,
                struct error *err) {
    struct http_request request = {"GET", name, .reply_limit = LIMIT_RESULT};
    struct http_reply *reply = http_run(remote, &request, err);
    if (!reply) return false;
    if (reply->status == 404 || reply->status == 410) return true;
    if (reply->status != 200) return fail_status(&request, reply->status, err);
    return http_take_object(reply, ret_object, err);
}

/* Makes the URL's directory and each on the way to `name`. The server refuses those that exist. */
static bool make_dirs(struct remote *remote, const char *name, struct error *err) {
    for (size_t length = 0; length <= path_dir_length(name); length++) {
        if (length && name[length - 1] != '/') continue;
        char dir[NAME_CAPACITY];
        text_format(dir, sizeof dir, "%.*s", (int)length, name);
        if (!http_run(remote, &(struct http_request){"MKCOL", .target = dir}, err)) return false;
    }
    return true;
}

static bool put(struct remote *remote, const char *name, struct slice object, struct error *err) {
    struct http_request request = {"PUT", name, .body = &object};
    const struct http_reply *reply = http_run(remote, &request, err);
    long status = reply ? reply->status : 0;
    /* For a missing directory, WebDAV has 409. nginx says 500, and others 403 or 404. */
    if (status == 409 || status == 500 || status == 403 || status == 404)
        reply = make_dirs(remote, name, err) ? http_run(remote, &request, err) : NULL;
    if (!reply) return false;
    return http_succeeded(reply) || fail_status(&request, reply->status, err);
}

static bool list(struct remote *remote, bool cleans_up, struct buffer *listing, struct error *err) {
    (void)remote, (void)cleans_up, (void)listing;
    return fail(err, ERROR_INVALID,
                "HTTP cannot list what it holds; the server must expire its files itself");
}

const struct backend http_backend = {
    .config_size = sizeof(struct http_config),
    .remote_size = sizeof(struct http_client),
    .configure = configure,
    .disconnect = http_disconnect,
    .get = get,
    .put = put,
    .list = list,
};
#else
const struct backend http_backend = {0};
#endif
