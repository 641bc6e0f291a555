#include "daemon/os/lazy_free.h"

#include <stdlib.h>

#include "base/bytes.h"

static _Thread_local uv_loop_t *own_loop;

static void free_block(uv_work_t *work) {
    free(work->data);
}

static void on_freed(uv_work_t *work, int status) {
    (void)status;
    free(work);
}

static void dispose(struct block *block) {
    uv_work_t *work = own_loop ? malloc(sizeof *work) : NULL;
    if (!work) {
        free(block);
        return;
    }
    work->data = block;
    uv_queue_work(own_loop, work, free_block, on_freed);
}

void lazy_free_begin(uv_loop_t *loop) {
    own_loop = loop;
    block_disposer = dispose;
}

void lazy_free_end(void) {
    own_loop = NULL;
}
