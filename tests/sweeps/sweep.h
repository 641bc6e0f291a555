/* Runs a trial again and again, failing its first allocation or write, then its second, and so on
 * until it gets through. The linker and SQLite's hooks bring those calls here.
 *
 * SQLite makes thousands of allocations, so only one in every few is the first to fail: more of
 * them in `make test-long` than in `make test`. KILN_TEST_STRIDE=1 tries them all. */
#pragma once

#include "tests/support/test.h"

enum fault_kind { NO_MEMORY, BAD_WRITE, FULL_DISK };

/* A test's rounds: each kind of fault up to that one, first for one call and then from that call
 * on. */
#define ROUNDS_THROUGH(fault_kind) (2 * ((fault_kind) + 1))
#define FAULT_KIND_OF(round) ((enum fault_kind)((round) / 2))

struct fault_sweep {
    /* Runs in a process of its own, which must end with no more memory or descriptors than it does
     * when nothing fails. */
    void (*trial)(void);

    /* Runs in the test's process after each trial. If this is NULL, no trial may abort in `must`.
     */
    void (*after_trial)(void);
};

void sweep_run(struct fault_sweep sweep, int round);

/* A trial puts these around the calls that are to fail. faults_end returns whether any failed. */
void faults_begin(void);
bool faults_end(void);

/* A number that differs from trial to trial. */
int trial_number(void);
