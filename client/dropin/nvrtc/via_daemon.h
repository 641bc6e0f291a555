/* Getting one compile's result from the daemon. */
#pragma once

#include "client/lib/result.h"
#include "client/lib/source.h"
#include "client/lib/toolkit/toolkit.h"

struct daemon_compile_args {
    struct source source;
    const struct toolkit *toolkit;
    struct text_list expressions;

    /* A failure leaves an earlier success's code and names in states that only NVRTC knows. */
    bool follows_success;
};

/* Returns a success or a compile error, and logs it. Returns NULL, with the reason in `err`, for
 * anything that the real library must do instead. */
kiln_result *compile_via_daemon(const struct daemon_compile_args *args, struct error *err);
