/* The limits that both ends of a connection know. docs/reference/limits.md lists them. */
#pragma once

#include "base/common.h"

#define LIMIT_HELLO (4 * KIB)     /* a frame before the hello is through */
#define LIMIT_REQUEST (128 * MIB) /* a frame from a client */
#define LIMIT_RESULT (768 * MIB)  /* a frame from the daemon or a worker */
#define LIMIT_SETTINGS (4 * MIB)  /* a client's settings, with its files of keys */
#define LIMIT_SOURCE (64 * MIB)
#define LIMIT_NAME MIB             /* a program's name, or a name expression */
#define LIMIT_VARIABLE (8 * KIB)   /* one NAME=VALUE of the compiler's environment */
#define LIMIT_MEMORY_HEADERS 16384 /* the headers that come with a request */
#define LIMIT_HEADER (64 * MIB)    /* one of those, or a file that the compiler reads */
#define LIMIT_HEADERS (256 * MIB)  /* all the files of one compile */
#define LIMIT_PATHS 65536          /* the paths that one compile looks at */
#define LIMIT_IN_FLIGHT 1024       /* unanswered requests on one connection */
#define LIMIT_UNSENT GIB           /* answers that one connection has not read */
#define LIMIT_COMPILERS 64         /* that a service offers */
#define LIMIT_PROGRAM_NAME 255     /* the bytes of the name that a program is registered under */
