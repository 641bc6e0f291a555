/* The variables that put a program under Kiln: what `kiln run` sets and `kiln env` prints. */
#pragma once

#include "base/error.h"
#include "proto/list.h"

/* Adds Kiln to the variables in this process's environment. Appends their names. */
bool preload_set_variables(struct list_builder *names, struct error *err);
