/* Reads and writes the variables of other objects, which may have protected some of their pages. */
#pragma once

#include "base/object.h"

/* Whether the word is in the RELRO pages, which the loader makes read-only after relocation. */
bool object_word_is_in_relro(const struct object *object, void *const *word);

/* Writes the word, even if it is in the RELRO pages. The object must have been relocated. */
bool object_set_word(const struct object *object, void **word, void *value);

/* Whether any word among the object's variables passes the test. The RELRO pages are left out. */
typedef bool word_test(void **word, void *value, void *context);
bool object_find_variable(const struct object *object, word_test *test, void *context);
