#include "daemon/tenant/store_queue.h"

#include <utlist.h>

#include "daemon/remote/profile.h"

static void start_first(struct store_queue *store_queue);

static void work_on_first(uv_work_t *running) {
    struct store_task *task = running->data;
    struct store *store = CONTAINER_OF(running, struct store_queue, running)->store;
    if (task->profile) store_set_client(store, task->profile->bundles, &task->profile->keyring);
    task->work(task, store);
}

static void finish_first(uv_work_t *running, int status) {
    (void)status;
    struct store_queue *store_queue = CONTAINER_OF(running, struct store_queue, running);
    struct store_task *task = running->data;
    DL_DELETE(store_queue->tasks, task);
    if (store_queue->tasks) start_first(store_queue);
    task->done(task);
}

static void start_first(struct store_queue *store_queue) {
    store_queue->running.data = store_queue->tasks;
    uv_queue_work(store_queue->loop, &store_queue->running, work_on_first, finish_first);
}

void store_queue_submit(struct store_queue *store_queue, struct store_task *task) {
    DL_APPEND(store_queue->tasks, task);
    if (store_queue->tasks == task) start_first(store_queue);
}
