/* For tests of the system service, which gets a socket and a cache in the test's directory. */
#pragma once

#include <unistd.h>

#include "tests/support/raw_client.h"

#define SERVICE_PATH "run/kiln/kiln.sock"
#define SERVICE_LOG "service.err"

/* Writes the service's kiln.conf: `compilers` is KILN_NVRTC, unless `lines` say otherwise. */
void configure_service(const char *lines);

/* Turns this process and its children to the service. Their own cache is under HOME. */
void use_service(void);

/* Does both, and waits until it listens. `wrapper`, which may be NULL, is to run kilnd. */
pid_t start_service_in(const char *const wrapper[], const char *lines);
#define start_service(lines) start_service_in(NULL, lines)

void reload_service(const char *lines);

/* It must end well. */
void stop_service(void);

void await_text(const char *path, const char *part);

/* Runs `first` with `rest` as more arguments. The array lasts as long as the test. */
const char *const *joined(const char *const first[], const char *const rest[]);

/* With other user ids, which takes root. */
enum { ALICE = 61001, BOB, SERVICE_USER };
#define TEST_WITH_USERS(name) TEST_IF(name, geteuid() == 0)

/* Installs Kiln and an NVRTC in the test's directory, where anyone can reach them. Each user gets a
 * closed home, ./USER, with k.cu in it, and the service will run as a user of its own. */
void set_up_users(void);

/* `kiln` and its arguments, as that user, in their home. */
#define AS(user, ...) as_user(user, ARGV("kiln", __VA_ARGS__))
const char *const *as_user(uid_t user, const char *const argv[]);

/* Not yet greeted. */
struct stream connect_as(uid_t user, const char *path);
struct stream greet_service_as(uid_t user);
