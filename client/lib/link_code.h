/* What the bytes of a link's input are. They are not trusted. */
#pragma once

#include "proto/link_input.h"

struct link_code {
    enum link_input_kind kind; /* PTX if the bytes have no other kind's mark */

    /* The sizes inside it stay within its bytes. nvJitLink goes by those, whatever size it is
     * given, so otherwise it reads the memory that follows. */
    bool is_whole;

    bool may_hold_ptx; /* which nvJitLink compiles as soon as the input is added */
    bool needs_lto;    /* some of its code is there only as LTO IR */
};

struct link_code link_code_of(struct slice bytes);
