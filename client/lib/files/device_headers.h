/* The files of client/device/, which are built into the library so that it can be anywhere. */
#pragma once

#include <stdbool.h>

/* Where the compiler sees them. It exists nowhere. */
#define DEVICE_DIR "/kiln-include"

bool device_header_find(const char *name, const char **ret_text);
