#include "daemon/tenant/store_queue.h"

#include <utlist.h>

#include "daemon/remote/profile.h"

static void start_first(struct disk *disk);

static void work_on_first(uv_work_t *running) {
    struct disk_task *task = running->data;
    struct store *store = CONTAINER_OF(running, struct disk, running)->store;
    if (task->profile) store_use(store, task->profile->bundles, &task->profile->keyring);
    task->work(task, store);
}

static void finish_first(uv_work_t *running, int status) {
    (void)status;
    struct disk *disk = CONTAINER_OF(running, struct disk, running);
    struct disk_task *task = running->data;
    DL_DELETE(disk->tasks, task);
    if (disk->tasks) start_first(disk);
    task->done(task);
}

static void start_first(struct disk *disk) {
    disk->running.data = disk->tasks;
    uv_queue_work(disk->loop, &disk->running, work_on_first, finish_first);
}

void disk_submit(struct disk *disk, struct disk_task *task) {
    DL_APPEND(disk->tasks, task);
    if (disk->tasks == task) start_first(disk);
}
