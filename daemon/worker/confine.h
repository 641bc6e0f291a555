/* A worker runs a large compiler on anybody's text. Once confined it can compute, talk to its
 * daemon and make nameless scratch files, and nothing else. This is also the backstop behind
 * intercept.c: a file call that goes round it fails, and cannot read this disk unnoticed. */
#pragma once

#include <fcntl.h>

#include "base/error.h"

/* The one way in which it may open a file. */
#define PCH_FILE_FLAGS (O_TMPFILE | O_RDWR | O_CLOEXEC)

/* Fails if the kernel will not filter system calls. Landlock is used where there is one. */
bool confine(int temp_dir, struct error *err);
