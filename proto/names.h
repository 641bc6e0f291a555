/* Programs that are named by a hash, as CuPy's are. The hash covers the target, so `kiln warm`
 * cannot know the name that a request will have. It writes zeros, and the drop-in looks for those
 * too. */
#pragma once

#include "proto/message.h"

/* Of the hash with which the name's last part starts; 0 if it has none. */
size_t name_hash_length(const char *name);
void name_blank_hash(char *name);

/* As it does for an anonymous namespace. It is then right for no other name. */
bool code_holds_blank_hash(const struct outputs *outputs);
