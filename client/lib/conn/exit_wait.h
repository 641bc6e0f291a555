/* A container or a batch job ends with its command, and takes the daemon with it. So a process
 * whose results are still being uploaded waits for them as it exits, up to KILN_UPLOAD_WAIT. */
#pragma once

/* Has this process wait when it exits. A child that it forks later does not. */
void exit_wait_request(void);

/* Waits now, if the daemon is running. */
void exit_wait_run(void);
