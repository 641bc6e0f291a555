#include "daemon/ahead/run.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/ahead/guesser.h"
#include "daemon/ahead/read_ahead.h"

/* An order is saved before its process ends too, since a container takes its daemon with it. */
#define SAVE_DELAY_MS 1000

struct run_id {
    uint64_t process; /* its pid, or else the address of its only member */
    uint64_t program; /* the tag of its command */
    const struct tenant *tenant;
};

struct run {
    struct run_id id;
    struct tenant *tenant;
    size_t member_count;
    uint32_t clean_text; /* REQUEST_CLEAN_TEXT, as its first request had it */
    bool has_read_ahead;
    struct order order;
    uv_timer_t save_timer;   /* runs while the order has steps that are not saved */
    struct guesser *guesser; /* NULL until the first miss */
    UT_hash_handle hh;
};

struct order_saving {
    struct store_task task;
    const char *dir;
    uint64_t program;
    struct buffer steps;
};

static void write_order(struct store_task *task, struct store *store) {
    (void)store;
    const struct order_saving *saving = CONTAINER_OF(task, struct order_saving, task);
    if (!saving->steps.error)
        orders_save(saving->dir, saving->program, buffer_slice(&saving->steps));
}

static void on_order_written(struct store_task *task) {
    struct order_saving *saving = CONTAINER_OF(task, struct order_saving, task);
    buffer_free(&saving->steps);
    free(saving);
}

static void save_order(uv_timer_t *timer) {
    struct run *run = CONTAINER_OF(timer, struct run, save_timer);
    struct order_saving *saving = must(malloc(sizeof *saving));
    *saving = (struct order_saving){{.work = write_order, .done = on_order_written},
                                    tenant_side_dir(run->tenant),
                                    run->id.program,
                                    BUFFER_UP_TO(GIB)};
    order_encode(&run->order, &saving->steps);
    store_queue_submit(&run->tenant->store_queue, &saving->task);
}

static bool has_unsaved_steps(const struct run *run) {
    return uv_is_active((const uv_handle_t *)&run->save_timer);
}

static void join_run(struct run_member *member, const struct compile_input *input) {
    struct run_id id;
    memset(&id, 0, sizeof id); /* its bytes are hashed */
    id.process = member->pid ? (uint64_t)member->pid : (uintptr_t)member;
    id.program = text_tag(input->args.command);
    id.tenant = input->tenant;
    struct run *run;
    HASH_FIND(hh, member->runs->by_id, &id, sizeof id, run);
    if (!run) {
        run = must(malloc(sizeof *run));
        *run = (struct run){.id = id,
                            .tenant = input->tenant,
                            .clean_text = input->args.flags & REQUEST_CLEAN_TEXT};
        uv_timer_init(run->tenant->loop, &run->save_timer);
        HASH_ADD(hh, member->runs->by_id, id, sizeof id, run);
    }
    run->member_count++;
    member->run = run;
}

/* The request's run, or NULL if it takes no part in one. Cleaned text is another view of the same
 * files, and a run's guesses must have only one. */
static struct run *run_of(struct run_member *member, const struct request *request) {
    if (!request->takes_part_in_run) return NULL;
    const struct compile_input *input = request->input;
    if (!member->run) join_run(member, input);
    return (input->args.flags & REQUEST_CLEAN_TEXT) == member->run->clean_text ? member->run : NULL;
}

static void on_waits(void *owner, struct request *request) {
    struct run *run = run_of(owner, request);
    if (!run) return;
    if (!run->guesser) run->guesser = guesser_new(request->client, run->id.program, &run->order);
    guesser_note_wait(run->guesser, request);
}

static void add_step(struct run *run, const struct request *request, const struct entry *entry) {
    if (!order_add(&run->order, entry, request->input->kernel)) return;
    if (!run->has_read_ahead && request->outcome == OUTCOME_HIT && request->search.loaded.count) {
        run->has_read_ahead = true;
        read_ahead_begin(request->input, run->id.program);
    }
    /* An order of one step foretells nothing. */
    if (order_length(&run->order) > 1 && !has_unsaved_steps(run))
        uv_timer_start(&run->save_timer, save_order, SAVE_DELAY_MS, 0);
}

static bool on_ended(void *owner, const struct request *request, const struct entry *entry) {
    struct run *run = run_of(owner, request);
    if (!run) return false;
    bool was_compiled_ahead = run->guesser && guesser_note_end(run->guesser, request, entry);
    if (entry) add_step(run, request, entry);
    return was_compiled_ahead;
}

void run_member_init(struct run_member *member, struct runs *runs, struct client *client,
                     pid_t pid) {
    static const struct request_events events = {.waits = on_waits, .ended = on_ended};
    *member = (struct run_member){runs, client, pid, NULL};
    client->events = &events;
    client->owner = member;
}

void run_note_files(struct run_member *member, const struct request *request, struct slice answer) {
    struct run *run = run_of(member, request);
    if (run && run->guesser) guesser_note_files(run->guesser, request, answer);
}

bool run_take_files(struct run_member *member, struct slice answer) {
    struct guesser *guesser = member->run ? member->run->guesser : NULL;
    return guesser && guesser_take_files(guesser, member->client, answer);
}

static void on_timer_closed(uv_handle_t *timer) {
    free(CONTAINER_OF((uv_timer_t *)timer, struct run, save_timer));
}

void run_member_close(struct run_member *member) {
    struct run *run = member->run;
    run_take_files(member, (struct slice){0});
    if (!run || --run->member_count) return;
    if (run->guesser) guesser_close(run->guesser);
    if (has_unsaved_steps(run)) save_order(&run->save_timer);
    order_free(&run->order);
    HASH_DEL(member->runs->by_id, run);
    uv_close((uv_handle_t *)&run->save_timer, on_timer_closed);
}
