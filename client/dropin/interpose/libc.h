/* The drop-in is preloaded into every child of a run, and a child may have an older glibc than the
 * one that Kiln was built with, or musl. The loader would refuse to start such a program for a
 * missing function or symbol version. So the drop-in's imports are all weak and name no version.
 *
 * If an import is missing, the drop-in passes every call on, using only functions that each C
 * library has, and its ordinary constructors do not run. The functions that start a thread
 * are the exception: the drop-in only saves time with those, and works without them.
 *
 * An import without a version gets glibc's oldest version of the function. So the drop-in must not
 * give realpath a NULL buffer, or use condition variables. */
#pragma once

/* The name of an import that this process lacks, or NULL. */
const char *libc_missing_import(void);

/* For a constructor that runs even if an import is missing. The Makefile hides the others from the
 * loader, by renaming the section that holds constructors without a priority; libc.c runs those. */
#define ALWAYS_CONSTRUCTOR __attribute__((constructor(101)))
