/* The files that a command is given. */
#pragma once

#include <kiln.h>

#include "base/error.h"
#include "proto/list.h"

/* "-" is stdin. */
const char *input_name(const char *path);
bool input_read(const char *path, struct buffer *content, struct error *err);

/* Fails if one of the files is `output`, which may be NULL, or stdin is named twice. */
bool inputs_check(struct text_list paths, const char *output, struct error *err);

/* Reads the file into `text`, and points the source at it. */
bool input_read_source(const char *path, struct buffer *text, kiln_source *source,
                       struct error *err);
