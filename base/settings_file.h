/* kiln.conf. The library reads it too, and may link only libc, so the parser is Kiln's own. */
#pragma once

#include "base/bytes.h"
#include "base/setting_table.h"

#define CONFIG_VARIABLE "KILN_CONFIG"
#define SYSTEM_CONFIG "/etc/kiln/kiln.conf"

struct settings_file {
    struct {
        char *text, *location;
    } values[SETTING_COUNT];
    struct buffer paths;    /* where it was looked for, a line each */
    struct buffer warnings; /* about what was passed over, a line each */
};

/* The file that KILN_CONFIG names, else the user's laid over the system's. Read once in a
 * process. */
const struct settings_file *settings_file(void);

/* Has it read again on its next use. For a process in which no other thread reads settings, and
 * nothing borrowed from them is still in use. */
void settings_file_forget(void);

/* Lays `text`, which is cut up in place, over the values. `path` anchors relative paths. */
void settings_file_parse(struct settings_file *file, const char *path, char *text);
void settings_file_free(struct settings_file *file);
