/* A process's execution context is what its children inherit and cannot shed: its namespaces, root
 * directory and groups, its priority, its hard limits, and the cgroups that limit it. A daemon that
 * a client starts serves only clients of the same context, so each client's compiles run as they
 * would in the client itself. */
#pragma once

#include <stdint.h>

/* A hash of the calling thread's context. It is never 0. */
uint32_t exec_context_tag(void);

/* A hash of the calling thread's nice value and scheduling policy alone. */
uint64_t exec_context_priority_tag(void);

/* A hash of the machine and the mount namespace, and so equal in two processes to which a path
 * means the same file. 0 if it cannot be had. */
uint64_t exec_context_mounts_tag(void);

/* The lower of the soft limits on address space and on data; UINT64_MAX if there is neither. */
uint64_t exec_context_memory_limit(void);
