#include "daemon/disk.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"

#define FLUSH_DELAY_MS 2000

struct noted_use {
    struct entry_use use;
    UT_hash_handle hh;
};

struct use_batch {
    struct disk_task task;
    size_t count;
    struct entry_use uses[];
};

void disk_init(struct disk *disk, uv_loop_t *loop, struct store *store) {
    *disk = (struct disk){.store = store};
    uv_timer_init(loop, &disk->flush_timer);
}

static void start_first(struct disk *disk);

static void work_on_first(uv_work_t *running) {
    struct disk_task *task = running->data;
    task->work(task, CONTAINER_OF(running, struct disk, running)->store);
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
    uv_queue_work(disk->flush_timer.loop, &disk->running, work_on_first, finish_first);
}

void disk_submit(struct disk *disk, struct disk_task *task) {
    DL_APPEND(disk->tasks, task);
    if (disk->tasks == task) start_first(disk);
}

static void write_batch(struct disk_task *task, struct store *store) {
    struct use_batch *batch = CONTAINER_OF(task, struct use_batch, task);
    store_note_uses(store, batch->uses, batch->count);
}

static void free_batch(struct disk_task *task) {
    free(CONTAINER_OF(task, struct use_batch, task));
}

void disk_flush_hits(struct disk *disk) {
    struct noted_use *noted = disk->uses;
    if (!noted) return;
    struct use_batch *batch =
        must(calloc(1, sizeof *batch + HASH_COUNT(disk->uses) * sizeof(struct entry_use)));
    batch->task = (struct disk_task){.work = write_batch, .done = free_batch};
    HASH_CLEAR(hh, disk->uses);
    while (noted) {
        struct noted_use *next = noted->hh.next;
        batch->uses[batch->count++] = noted->use;
        free(noted);
        noted = next;
    }
    uv_timer_stop(&disk->flush_timer);
    disk_submit(disk, &batch->task);
}

static void on_flush_due(uv_timer_t *timer) {
    disk_flush_hits(CONTAINER_OF(timer, struct disk, flush_timer));
}

void disk_note_hit(struct disk *disk, const struct digest *id) {
    if (!disk->uses) uv_timer_start(&disk->flush_timer, on_flush_due, FLUSH_DELAY_MS, 0);
    struct noted_use *noted;
    HASH_FIND(hh, disk->uses, id, sizeof *id, noted);
    if (!noted) {
        noted = must(calloc(1, sizeof *noted));
        noted->use.id = *id;
        HASH_ADD(hh, disk->uses, use.id, sizeof *id, noted);
    }
    noted->use.when_us = clock_wall_ns() / 1000;
    noted->use.hits++;
}

void disk_close(struct disk *disk) {
    disk_flush_hits(disk);
    uv_close((uv_handle_t *)&disk->flush_timer, NULL);
}
