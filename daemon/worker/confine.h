/* The backstop behind intercept.c: a file call that goes round it fails in the kernel, instead
 * of reading the worker's own disk unnoticed. It guards results, and is not a sandbox. */
#pragma once

/* Afterwards no path can be opened or examined, but nameless files can still be made in
 * `scratch_folder`. Does nothing where the kernel has no seccomp. */
void confine(int scratch_folder);
