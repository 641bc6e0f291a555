/* This process's records for `kiln run --summary` and `--trace`. Its start, its exit and its
 * libraries are recorded without being asked. */
#pragma once

#include "proto/run_record.h"

/* Fills in the process, the calling thread and the end, which is now. Does nothing unless records
 * are wanted. */
void process_log_append(struct run_record record);
