#include "daemon/ahead/guesser.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/log.h"
#include "daemon/ahead/forecast.h"
#include "daemon/ahead/known_files.h"
#include "daemon/ahead/prediction.h"
#include "daemon/request/lookup.h"

/* Guesses that have waited this long for the process's files are given up. */
#define IDLE_MS 10000

#define MAX_KNOWN_BYTES (64 * MIB)

struct guess {
    struct guesser *guesser;
    struct step *step;
    bool is_unwanted; /* the timer will end it */

    /* A guess is first predicted, on the store's thread, and then becomes a request. */
    bool is_request;
    struct store_task predicting;
    struct compile_input *latest_miss;
    unsigned change_count;
    struct digest key;
    struct block *payload;

    struct list_builder given_paths; /* from the known files, and not checked since by a caller */

    struct guess *prev, *next;
};

/* A caller that has missed. */
struct caller {
    struct request *request;
    struct step *step; /* may be NULL */
    struct caller *next;
};

struct guesser {
    size_t refcount; /* one until the timer is closed, and one for each store task */
    uv_timer_t timer;
    uint64_t program;
    const struct order *asked; /* NULL after guesser_close */

    struct store_task loading;
    struct buffer orders;
    bool has_forecast;
    struct forecast forecast;
    struct change changes[MAX_CHANGES]; /* the forecast has their count */
    struct compile_input *latest_miss;

    struct client client;
    struct guess *guesses;
    struct caller *callers;

    struct known_files files;
    const struct client *questioned; /* owes the answer to `question`; may be NULL */
    struct frame question;
};

static void on_wake(uv_timer_t *timer);

/* A request's event must not begin or end a guess, so it leaves that to the timer. */
static void wake(struct guesser *guesser) {
    if (guesser->asked) uv_timer_start(&guesser->timer, on_wake, 0, 0);
}

static void guesser_unref(struct guesser *guesser) {
    if (--guesser->refcount) return;
    for (size_t i = 0; i < guesser->forecast.change_count; i++) change_free(&guesser->changes[i]);
    if (guesser->latest_miss) compile_input_unref(guesser->latest_miss);
    forecast_free(&guesser->forecast);
    block_unref(guesser->question.payload);
    free(guesser);
}

static void submit(struct guesser *guesser, struct store_task *task) {
    guesser->refcount++;
    store_queue_submit(&guesser->client.tenant->store_queue, task);
}

/* A user's own requests must not be refused for what guesses hold, so those get half of each limit.
 */
static bool has_spare_memory(const struct tenant *tenant) {
    return tenant->quota.used < tenant->quota.limit / 2;
}

static bool has_room_for_guess(const struct guesser *guesser) {
    const struct tenant *tenant = guesser->client.tenant;
    return tenant->requests + guesser->forecast.guessing < tenant->config->user_queue / 2 &&
           has_spare_memory(tenant);
}

/* One guess. */

static uint32_t id_of(const struct guess *guess) {
    return (uint32_t)(guess->step - guess->guesser->forecast.steps) + 1;
}

static struct request *request_of(const struct guess *guess) {
    return guess->is_request ? lookup_find(&guess->guesser->client, id_of(guess)) : NULL;
}

static struct guess *guess_for(const struct guesser *guesser, const struct step *step) {
    struct guess *guess;
    DL_SEARCH_SCALAR(guesser->guesses, guess, step, step);
    return guess;
}

static void end_guess(struct guess *guess, enum guess_end end) {
    struct guesser *guesser = guess->guesser;
    if (end == GUESS_WASTED) guesser->client.tenant->stats.counters.ahead_wasted++;
    forecast_end_guess(&guesser->forecast, guess->step, end);
    DL_DELETE(guesser->guesses, guess);
    compile_input_unref(guess->latest_miss);
    list_builder_free(&guess->given_paths);
    free(guess);
    wake(guesser);
}

static void on_guess_asks(void *owner) {
    wake(owner);
}

static bool on_guess_ended(void *owner, const struct request *request, const struct entry *entry) {
    struct guesser *guesser = owner;
    struct guess *guess = guess_for(guesser, &guesser->forecast.steps[request->id - 1]);
    if (!request->input->compile_is_counted) {
        end_guess(guess, guess->is_unwanted ? GUESS_DROPPED : GUESS_FOUND);
    } else if (entry && request->outcome == OUTCOME_MISS) {
        guess->step->entry_id = entry->id;
        end_guess(guess, GUESS_COMPILED);
    } else {
        end_guess(guess, GUESS_WASTED);
    }
    return false;
}

static void predict(struct store_task *task, struct store *store) {
    struct guess *guess = CONTAINER_OF(task, struct guess, predicting);
    struct prediction_input input = {&guess->step->past.key, guess->guesser->changes,
                                     guess->change_count, &guess->latest_miss->args};
    guess->payload = predict_request(store, &input, &guess->key);
}

static void on_predicted(struct store_task *task) {
    struct guess *guess = CONTAINER_OF(task, struct guess, predicting);
    struct guesser *guesser = guess->guesser;
    struct frame frame = {OP_COMPILE, id_of(guess), guess->payload};
    if (guess->is_unwanted || guess->step->is_asked ||
        guess->change_count != guesser->forecast.change_count) {
        end_guess(guess, GUESS_DROPPED);
    } else if (!frame.payload || order_has(guesser->asked, &guess->key)) {
        end_guess(guess, GUESS_FOUND);
    } else {
        guess->step->guessed_key = guess->key;
        guess->is_request = true;
        guesser->client.profile = guess->latest_miss->profile;
        lookup_begin(&guesser->client, &frame);
    }
    block_unref(frame.payload);
    guesser_unref(guesser);
}

static void begin_guess(struct guesser *guesser, struct step *step) {
    struct guess *guess = must(malloc(sizeof *guess));
    *guess = (struct guess){.guesser = guesser,
                            .step = step,
                            .predicting = {.work = predict,
                                           .done = on_predicted,
                                           .access = &guesser->latest_miss->profile->access},
                            .latest_miss = compile_input_ref(guesser->latest_miss),
                            .change_count = guesser->forecast.change_count,
                            .given_paths = LIST_BUILDER_UP_TO(MAX_KNOWN_BYTES)};
    DL_APPEND(guesser->guesses, guess);
    submit(guesser, &guess->predicting);
}

/* The timer. */

static bool is_awaited(const struct guess *guess) {
    const struct caller *caller;
    LL_SEARCH_SCALAR(guess->guesser->callers, caller, step, guess->step);
    return caller;
}

/* A guess that is being predicted ends when the store is done with it. */
static void end_unwanted(struct guesser *guesser, bool are_all_unwanted) {
    struct guess *guess, *next;
    DL_FOREACH_SAFE (guesser->guesses, guess, next) {
        bool is_expected = is_awaited(guess) || forecast_expects(&guesser->forecast, guess->step);
        if (are_all_unwanted || !is_expected) guess->is_unwanted = true;
        if (guess->is_unwanted && guess->is_request) lookup_end(request_of(guess));
    }
}

/* A process whose files change while it runs is likely to write them itself, for each compile. The
 * guesses' compiles must not go on for the callers that have joined them either. */
static void give_up_as_outdated(struct guesser *guesser) {
    forecast_give_up(&guesser->forecast);
    for (const struct guess *each = guesser->guesses; each; each = each->next)
        if (each->is_request) lookup_note_outdated(request_of(each));
    end_unwanted(guesser, true);
}

static void stop(struct guesser *guesser) {
    guesser->forecast.is_active = false;
    end_unwanted(guesser, true);
    known_files_clear(&guesser->files);
}

/* The process answers only inside a call. A caller that waits for a compile has nothing else to do,
 * and reads the question before its reply. NULL if none can be asked now. */
static const struct client *client_to_ask(const struct guesser *guesser) {
    const struct caller *caller;
    LL_SEARCH_SCALAR(guesser->callers, caller, request->state, REQUEST_WAITING);
    return caller && !guesser->questioned ? caller->request->client : NULL;
}

/* Takes `paths`. */
static void ask_process(struct guesser *guesser, enum opcode opcode, struct block *paths) {
    guesser->questioned = client_to_ask(guesser);
    block_unref(guesser->question.payload);
    guesser->question = (struct frame){opcode, 0, paths};
    conn_send_block(guesser->questioned->conn, opcode, 0, paths);
    conn_expect_frame(guesser->questioned->conn);
}

/* A program may write a header before each compile. Its caller must not wait for the whole of a
 * guess that has the header's last content, only to compile again. */
static void recheck_files(struct guesser *guesser, struct guess *guess) {
    if (!is_awaited(guess) || !client_to_ask(guesser) || guess->given_paths.items.error) return;
    struct block *paths = known_files_recheck(&guesser->files, list_built(&guess->given_paths));
    if (paths)
        ask_process(guesser, OP_STAT, paths);
    else
        list_builder_free(&guess->given_paths);
}

static void answer_questions(struct guesser *guesser) {
    struct guess *guess, *next;
    DL_FOREACH_SAFE (guesser->guesses, guess, next) {
        struct request *request = request_of(guess);
        const struct frame *question =
            request && lookup_awaits_files(request) ? &request->question : NULL;
        struct block *answer =
            question ? known_files_answer(&guesser->files, question, &guess->given_paths) : NULL;
        recheck_files(guesser, guess);
        if (answer)
            lookup_take_files(request, answer);
        else if (question && client_to_ask(guesser))
            ask_process(guesser, question->opcode, known_files_question(&guesser->files, question));
        block_unref(answer);
    }
}

static void begin_guesses(struct guesser *guesser) {
    const struct tenant *tenant = guesser->client.tenant;
    struct buffer busy = BUFFER_UP_TO(GIB);
    for (const struct guess *each = guesser->guesses; each; each = each->next)
        buffer_u64(&busy, each->step->past.headers);
    for (const struct caller *each = guesser->callers; each; each = each->next)
        if (!guess_for(guesser, each->step))
            buffer_u64(&busy, each->step ? each->step->past.headers : 0);
    while (has_room_for_guess(guesser) && !busy.error) {
        struct step *step =
            forecast_begin_guess(&guesser->forecast, buffer_slice(&busy), tenant->config->workers);
        if (!step) break;
        buffer_u64(&busy, step->past.headers);
        begin_guess(guesser, step);
    }
    buffer_free(&busy);
}

static void on_idle(uv_timer_t *timer) {
    struct guesser *guesser = CONTAINER_OF(timer, struct guesser, timer);
    if (guesser->callers) return;
    for (const struct guess *each = guesser->guesses; each; each = each->next)
        if (!each->is_request || !lookup_awaits_files(request_of(each))) return;
    stop(guesser);
}

static void on_wake(uv_timer_t *timer) {
    struct guesser *guesser = CONTAINER_OF(timer, struct guesser, timer);
    if (!guesser->has_forecast) return;
    if (!guesser->forecast.is_active) {
        stop(guesser);
        return;
    }
    uv_timer_start(timer, on_idle, IDLE_MS, 0);
    end_unwanted(guesser, false);
    answer_questions(guesser);
    begin_guesses(guesser);
}

/* The process's own requests. */

/* A guess that has the same key has had the change applied already. */
static void note_change(struct guesser *guesser, const struct step *step,
                        struct compile_input *input) {
    if (digest_equals(&input->key, &step->past.key) ||
        digest_equals(&input->key, &step->guessed_key))
        return;
    struct guess *guess = guess_for(guesser, step);
    if (guess) guess->is_unwanted = true;
    if (guesser->forecast.change_count == MAX_CHANGES) return;
    guesser->changes[guesser->forecast.change_count++] =
        (struct change){step->past.key, compile_input_ref(input), NULL};
}

static struct step *follow(struct guesser *guesser, struct compile_input *input, bool is_miss) {
    if (!guesser->has_forecast || order_has(guesser->asked, &input->key)) return NULL;
    is_miss &= prediction_suits_size(input->payload->size);
    struct step *step = forecast_follow(&guesser->forecast, &input->key, input->kernel, is_miss);
    if (!step || !is_miss) return step;
    note_change(guesser, step, input);
    if (guesser->latest_miss) compile_input_unref(guesser->latest_miss);
    guesser->latest_miss = compile_input_ref(input);
    return step;
}

static struct caller *find_caller(const struct guesser *guesser, const struct request *request) {
    struct caller *caller;
    LL_SEARCH_SCALAR(guesser->callers, caller, request, request);
    return caller;
}

void guesser_note_wait(struct guesser *guesser, struct request *request) {
    wake(guesser);
    if (find_caller(guesser, request)) return;
    struct caller *caller = must(malloc(sizeof *caller));
    *caller = (struct caller){request, .step = follow(guesser, request->input, true)};
    LL_APPEND(guesser->callers, caller);
}

bool guesser_note_end(struct guesser *guesser, const struct request *request,
                      const struct entry *entry) {
    union counters *counters = &guesser->client.tenant->stats.counters;
    struct caller *caller = find_caller(guesser, request);
    struct step *step = caller ? caller->step : NULL;
    if (!caller && entry) step = follow(guesser, request->input, false);
    if (caller && step && entry) forecast_note_compile(&guesser->forecast, step);
    if (caller) LL_DELETE(guesser->callers, caller);
    free(caller);
    enum verdict verdict =
        step && entry ? forecast_judge(&guesser->forecast, step, &entry->id) : VERDICT_NONE;
    if (verdict == VERDICT_USED) counters->ahead_used++;
    if (verdict == VERDICT_WASTED) counters->ahead_wasted++;
    guesser->files.generation++;
    wake(guesser);
    return verdict == VERDICT_USED;
}

static void add_files(struct guesser *guesser, const struct frame *question, struct slice answer) {
    if (guesser->has_forecast && !guesser->forecast.is_active) return;
    if (known_files_add(&guesser->files, question, answer)) give_up_as_outdated(guesser);
    if (guesser->files.bytes > MAX_KNOWN_BYTES || !has_spare_memory(guesser->client.tenant))
        forecast_give_up(&guesser->forecast);
    wake(guesser);
}

void guesser_note_files(struct guesser *guesser, const struct request *request,
                        struct slice answer) {
    add_files(guesser, &request->question, answer);
}

bool guesser_take_files(struct guesser *guesser, const struct client *client, struct slice answer) {
    if (guesser->questioned != client) return false;
    guesser->questioned = NULL;
    add_files(guesser, &guesser->question, answer);
    return true;
}

/* The guesser's start and end. */

static void load_orders(struct store_task *task, struct store *store) {
    (void)store;
    struct guesser *guesser = CONTAINER_OF(task, struct guesser, loading);
    guesser->orders = orders_load(tenant_side_dir(guesser->client.tenant));
}

static void on_orders_loaded(struct store_task *task) {
    struct guesser *guesser = CONTAINER_OF(task, struct guesser, loading);
    if (guesser->asked)
        forecast_load(&guesser->forecast, buffer_slice(&guesser->orders), guesser->program,
                      guesser->asked);
    buffer_free(&guesser->orders);
    guesser->has_forecast = true;
    for (struct caller *each = guesser->callers; each; each = each->next)
        each->step = follow(guesser, each->request->input, true);
    wake(guesser);
    guesser_unref(guesser);
}

struct guesser *guesser_new(const struct client *client, uint64_t program,
                            const struct order *asked) {
    static const struct request_events events = {.asks = on_guess_asks, .ended = on_guess_ended};
    struct guesser *guesser = must(malloc(sizeof *guesser));
    *guesser = (struct guesser){.refcount = 1,
                                .program = program,
                                .asked = asked,
                                .loading = {.work = load_orders, .done = on_orders_loaded},
                                .client = {.tenant = client->tenant,
                                           .scheduler = client->scheduler,
                                           .scope = client->scope,
                                           .events = &events,
                                           .owner = guesser},
                                .files.quota = &client->tenant->quota};
    uv_timer_init(client->tenant->loop, &guesser->timer);
    submit(guesser, &guesser->loading);
    return guesser;
}

static void on_timer_closed(uv_handle_t *timer) {
    guesser_unref(CONTAINER_OF((uv_timer_t *)timer, struct guesser, timer));
}

void guesser_close(struct guesser *guesser) {
    guesser->asked = NULL;
    stop(guesser);
    for (size_t i = 0; i < guesser->forecast.count; i++)
        if (guesser->forecast.steps[i].state == STEP_COMPILED)
            guesser->client.tenant->stats.counters.ahead_wasted++;
    uv_close((uv_handle_t *)&guesser->timer, on_timer_closed);
}
