#include "daemon/tenant/store_queue.h"

#include <utlist.h>

/* After a task that has taken this long, a peer goes before the tasks that are queued. */
#define LONG_TASK_MS 20

static void start_first(struct store_queue *queue);

static void yield(struct store_task *task, struct store *store) {
    (void)task;
    store_yield(store);
}

static void queue_yield_if_due(struct store_queue *queue) {
    if (!peers_are_present(&queue->peers) || queue->turn != TURN_RUNNING) return;
    queue->turn = TURN_ENDING;
    queue->yield = (struct store_task){.work = yield};
    DL_APPEND(queue->tasks, &queue->yield);
}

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
    if (task == &queue->yield)
        queue->turn = TURN_OVER;
    else if (queue->turn == TURN_OVER)
        queue->turn = TURN_RUNNING;
    queue_yield_if_due(queue);
    bool was_long = uv_now(queue->loop) - queue->started_ms >= LONG_TASK_MS;
    if (queue->turn == TURN_ENDING && was_long && queue->tasks != &queue->yield) {
        /* NOLINTNEXTLINE(*.NullDereference): the list holds it */
        DL_DELETE(queue->tasks, &queue->yield);
        DL_PREPEND(queue->tasks, &queue->yield);
    }
    if (queue->tasks) start_first(queue);
    if (task->done) task->done(task);
}

static void start_first(struct store_queue *queue) {
    queue->running.data = queue->tasks;
    queue->started_ms = uv_now(queue->loop);
    uv_queue_work(queue->loop, &queue->running, work_on_first, finish_first);
}

void store_queue_submit(struct store_queue *queue, struct store_task *task) {
    DL_APPEND(queue->tasks, task);
    if (queue->tasks == task) start_first(queue);
}

void store_queue_yield_to_peers(struct store_queue *queue) {
    bool was_idle = !queue->tasks;
    queue_yield_if_due(queue);
    if (was_idle && queue->tasks) start_first(queue);
}
