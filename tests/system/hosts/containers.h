/* For tests that run Kiln in containers, which are real mount and pid namespaces. */
#pragma once

#include "tests/support/host_programs.h"
#include "tests/support/service.h"
#include "tests/system/remote/nodes.h"

bool may_make_containers(void);
#define TEST_EACH_IN_CONTAINERS(name, rounds) \
    TEST_EACH_NEEDING(name, rounds, may_make_containers(), "root, for namespaces")
#define TEST_IN_CONTAINERS(name) TEST_EACH_IN_CONTAINERS(name, 1)

/* The command as the first process of a new container, which ends with it. The container has a
 * runtime directory of its own, and sees all other files. `setup` is a shell command, run first. */
const char *const *in_container_after(const char *setup, const char *const argv[]);
#define IN_CONTAINER(...) in_container_after(":", ARGV(__VA_ARGS__))

/* For `setup`: makes all mounts read-only, and mounts a tmpfs on ./volume. */
extern const char read_only_root[];

/* Writes k1.cu to kCOUNT.cu. */
void put_kernels(int count);
#define COMPILE(file) KILN, "compile", file, "--arch", "80"

/* Runs a `kiln compile`, which must succeed, and returns its JSON. */
const cJSON *compiled_by(const char *const argv[]);
#define OUTCOME_OF(argv) json_text(compiled_by(argv), "cache")
