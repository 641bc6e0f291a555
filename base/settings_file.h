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
    struct buffer paths;    /* where kiln.conf was looked for, a line each */
    struct buffer warnings; /* about what was passed over, a line each */
};

/* The file that KILN_CONFIG names, else the user's over the system's. Read once in a
 * process. */
const struct settings_file *settings_file(void);

/* Makes the next use read the files again. Only for a process in which no other thread reads
 * settings, and nothing borrowed from them is still in use. */
void settings_file_forget(void);

/* Parses `text` in place; its settings override the file's. `path` anchors relative paths. */
void settings_file_parse(struct settings_file *file, const char *path, char *text);
void settings_file_free(struct settings_file *file);
