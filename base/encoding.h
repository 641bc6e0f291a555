/* Text files as editors save them. */
#pragma once

#include "base/bytes.h"

/* Makes the text UTF-8 with no byte-order mark, and its line ends plain newlines. The input may be
 * UTF-16, or UTF-32 with a mark. On failure the text is unchanged, and errno is EILSEQ or ENOMEM.
 */
bool encoding_normalize(struct buffer *text);
