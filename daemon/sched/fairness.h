/* Whose compile goes next, and whose makes way for it. Nothing here changes anything. */
#pragma once

#include "daemon/sched/job.h"
#include "daemon/sched/pool.h"

/* The more urgent come first. */
enum urgency { URGENCY_CALLER, URGENCY_PREFETCH, URGENCY_SILENT, URGENCY_NONE };

enum urgency request_urgency(const struct request *request);

/* That of its most urgent request, which is the one to lead it. */
enum urgency job_urgency(const struct job *job);
struct request *job_best_leader(const struct job *job);

/* Users take turns: the one who has the fewest workers, or has waited longest for one. A user's
 * own jobs go by urgency, then by age, and a silent client's come after everyone's. */
struct turn {
    struct job *next;      /* NULL if none can start */
    struct job *displaced; /* which is to give it a worker; NULL if there is room */
};

struct turn fairness_choose(struct job *queue, const struct pool *pool, uint64_t now_ms);
