/* The names that NVRTC gives to what has internal linkage. */
#pragma once

#include "base/bytes.h"

/* Appends `text` without the part of those names that changes from one compile to the next. */
void internal_names_blank(struct buffer *out, const char *text);
