#include "daemon/tenant/store_queue.h"

#include <utlist.h>

static void start_first(struct store_queue *queue);

static void work_on_first(uv_work_t *running) {
    struct store_task *task = running->data;
    struct store *store = CONTAINER_OF(running, struct store_queue, running)->store;
    if (task->access) store_set_client(store, task->access->bundles, task->access->keyring);
    task->work(task, store);
}

static void finish_first(uv_work_t *running, int status) {
    (void)status;
    struct store_queue *queue = CONTAINER_OF(running, struct store_queue, running);
    struct store_task *task = running->data;
    DL_DELETE(queue->tasks, task);
    if (queue->tasks) start_first(queue);
    task->done(task);
}

static void start_first(struct store_queue *queue) {
    queue->running.data = queue->tasks;
    uv_queue_work(queue->loop, &queue->running, work_on_first, finish_first);
}

void store_queue_submit(struct store_queue *queue, struct store_task *task) {
    DL_APPEND(queue->tasks, task);
    if (queue->tasks == task) start_first(queue);
}
