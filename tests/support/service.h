/* For tests of the system service, which gets a socket and a cache in the test's directory. */
#pragma once

#include <unistd.h>

#include "tests/support/raw_client.h"

#define SERVICE_PATH "run/kiln/kiln.sock"
#define SERVICE_LOG "service.err"

/* Writes the service's kiln.conf: `compilers` is KILN_NVRTC, unless `lines` say otherwise. */
void configure_service(const char *lines);

/* Makes this process and its children use the service. Their own cache is under HOME. */
void use_service(void);

/* Configures and starts the service, uses it, and waits until it listens. `wrapper`, which may be
 * NULL, is a command to run kilnd under. */
pid_t start_service_in(const char *const wrapper[], const char *lines);
#define start_service(lines) start_service_in(NULL, lines)

void reload_service(const char *lines);

/* Asserts that the service exits with status 0. */
void stop_service(void);

void await_text(const char *path, const char *part);

/* Concatenates two argument lists. The array stays valid until the test ends. */
const char *const *joined(const char *const first[], const char *const rest[]);

/* Tests with other user ids, which need root. */
enum { ALICE = 61001, BOB, SERVICE_USER };
#define TEST_WITH_USERS(name) TEST_NEEDING(name, geteuid() == 0, "root, for other user ids")

/* Installs Kiln and an NVRTC in the test's directory, where anyone can reach them. Each user gets a
 * private home, ./USER, with k.cu in it, and the service will run as a user of its own. */
void set_up_users(void);

/* `kiln` and its arguments, as that user, in their home. */
#define AS(user, ...) as_user(user, ARGV("kiln", __VA_ARGS__))
const char *const *as_user(uid_t user, const char *const argv[]);

/* Connects with that user's id, and sends no hello. */
struct stream connect_as(uid_t user, const char *path);
struct stream greet_service_as(uid_t user);
