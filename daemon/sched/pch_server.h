/* Answers one worker's calls about its user's PCH directory. The calls block on the disk, so each
 * server has a thread of its own. */
#pragma once

#include "daemon/os/config.h"

struct pch_server;

/* Returns the server and the worker's end of its socket, or NULL and -1. `store_dir` is copied.
 * `config` is borrowed, and the thread reads only its fixed settings. */
struct pch_server *pch_server_start(const struct config *config, const char *store_dir,
                                    int *ret_socket);

void pch_server_set_budget(struct pch_server *server, uint64_t budget);

/* Call before ending a worker that has done no wrong, so that the file that it is using stays. */
void pch_server_keep_file_in_use(struct pch_server *server);

/* Waits for the thread, which removes the worker's private files. Any thread may call this. */
void pch_server_free(struct pch_server *server);
