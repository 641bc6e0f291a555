/* A worker runs a large compiler on anybody's text. Once confined it can compute, talk to its
 * daemon and use the descriptors that it is given, and nothing else. So a file call that bypasses
 * vfs/intercept.c fails, and cannot read this disk unnoticed. */
#pragma once

#include "base/error.h"

/* Fails if the kernel will not filter system calls. Landlock is used where the kernel has it. */
bool confine(struct error *err);
