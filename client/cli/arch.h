/* The architecture to compile for when the user names none. */
#pragma once

#include "base/error.h"

struct arch_choice {
    char name[32];
    char origin[160]; /* for telling the user */
};

/* The first GPU's if there is a driver, else NVRTC's default. Says which on stderr. */
bool arch_choose(struct arch_choice *ret_choice, struct error *err);
