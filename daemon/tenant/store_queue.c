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
    if (task != &queue->yield && queue->turn == TURN_OVER) queue->turn = TURN_RUNNING;
    task->done(task);
    store_queue_yield_to_peers(queue);
}

static void start_first(struct store_queue *queue) {
    queue->running.data = queue->tasks;
    uv_queue_work(queue->loop, &queue->running, work_on_first, finish_first);
}

void store_queue_submit(struct store_queue *queue, struct store_task *task) {
    DL_APPEND(queue->tasks, task);
    if (queue->tasks == task) start_first(queue);
}

static void yield(struct store_task *task, struct store *store) {
    (void)task;
    store_yield(store);
}

static void on_yielded(struct store_task *task) {
    CONTAINER_OF(task, struct store_queue, yield)->turn = TURN_OVER;
}

void store_queue_yield_to_peers(struct store_queue *queue) {
    if (!peers_are_present(&queue->peers) || queue->turn != TURN_RUNNING) return;
    queue->turn = TURN_ENDING;
    queue->yield = (struct store_task){.work = yield, .done = on_yielded};
    store_queue_submit(queue, &queue->yield);
}
