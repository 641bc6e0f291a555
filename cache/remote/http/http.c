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
    return http_configure(config, NULL, err);
}

static bool fail_status(const struct http_request *request, long status, struct error *err) {
    const char *hint = status == 401 || status == 403 ? "; check the user and password"
                       : status / 100 == 3            ? "; give the URL that it redirects to"
                       : status == 405                ? "; it must allow that method"
                       : status == 413                ? "; it must allow larger bodies"
                                                      : "";
    return fail(err, ERROR_IO, "the server answered %s with status %ld%s", request->method, status,
                hint);
}

static bool get(struct remote *remote, const char *name, struct block **ret_object,
                struct error *err) {
    struct http_request request = {"GET", name, .reply_limit = LIMIT_RESULT};
    struct http_reply reply;
    bool ok = http_run(remote, &request, &reply, err);
    if (ok && reply.status != 404 && reply.status != 410)
        ok = reply.status == 200 ? http_object(&reply, ret_object, err)
                                 : fail_status(&request, reply.status, err);
    buffer_free(&reply.body);
    return ok;
}

static bool status_of(struct remote *remote, const struct http_request *request, long *ret_status,
                      struct error *err) {
    struct http_reply reply;
    bool ok = http_run(remote, request, &reply, err);
    *ret_status = reply.status;
    buffer_free(&reply.body);
    return ok;
}

/* The URL's own directory, and each on the way to `name`. One that exists is refused, harmlessly.
 */
static bool make_dirs(struct remote *remote, const char *name, struct error *err) {
    for (size_t length = 0; length <= path_dir_length(name); length++) {
        if (length && name[length - 1] != '/') continue;
        char dir[NAME_CAPACITY];
        long status;
        text_format(dir, sizeof dir, "%.*s", (int)length, name);
        if (!status_of(remote, &(struct http_request){"MKCOL", .target = dir}, &status, err))
            return false;
    }
    return true;
}

static bool put(struct remote *remote, const char *name, struct slice object, struct error *err) {
    struct http_request request = {"PUT", name, .body = &object};
    long status;
    if (!status_of(remote, &request, &status, err)) return false;
    /* For a missing directory, WebDAV has 409. nginx says 500, and others 403 or 404. */
    bool may_lack_dir = status == 409 || status == 500 || status == 403 || status == 404;
    if (may_lack_dir &&
        !(make_dirs(remote, name, err) && status_of(remote, &request, &status, err)))
        return false;
    return status / 100 == 2 || fail_status(&request, status, err);
}

static bool list(struct remote *remote, bool cleans_up, struct object_listing *listing,
                 struct error *err) {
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
#endif
