#include "client/lib/files/device_headers.h"

#include <string.h>

#include "base/text.h"

/* Name, text, name, text..., each with a NUL, and then an empty name. */
extern __attribute__((visibility("hidden"))) const char device_header_table[];

bool device_header_find(const char *name, const char **ret_text) {
    for (const char *at = device_header_table; *at; at = *ret_text + strlen(*ret_text) + 1) {
        *ret_text = at + strlen(at) + 1;
        if (text_equals(at, name)) return true;
    }
    return false;
}
