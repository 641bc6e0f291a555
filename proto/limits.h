/* The limits that both ends of a connection know. docs/protocol.md lists them. */
#pragma once

#include "base/common.h"

#define LIMIT_HELLO (4 * KIB)     /* a frame before the hello is through */
#define LIMIT_REQUEST (128 * MIB) /* a frame from a client */
#define LIMIT_RESULT (768 * MIB)  /* a frame from the daemon or a worker */
#define LIMIT_HEADER (64 * MIB)   /* one file that the compiler reads */
#define LIMIT_HEADERS (256 * MIB) /* all the files of one compile */
#define LIMIT_PATHS 65536         /* the paths that one compile looks at */
#define LIMIT_IN_FLIGHT 1024      /* unanswered requests on one connection */
#define LIMIT_PROGRAM_NAME 255    /* the bytes of the name that a program is registered under */
