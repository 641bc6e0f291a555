#include "base/setting_table.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

const struct setting_info setting_table[SETTING_COUNT] = {
    [SETTING_CACHE_PATH] =
        {"KILN_CACHE_PATH", "cache_path", KIND_PATH, NULL,
         .help = "the cache directory (default ~/.cache/kiln)",
         .details = "Each cache directory has its own daemons. The default is the one that Kiln "
                    "was built with, if any, else $XDG_CACHE_HOME/kiln, else ~/.cache/kiln. It "
                    "holds your source and headers, and may be on a network file system."},
    [SETTING_SERVER] =
        {"KILN_SERVER", "server", KIND_TEXT, NULL, .help = "a daemon's socket, or exec:COMMAND",
         .details = "With exec:, the daemon is on that command's pipes. The command is split into "
                    "words, with quotes, and no shell runs. If the daemon cannot be reached, "
                    "compiles go on to the next daemon with a warning, and commands that inspect "
                    "the cache fail. A daemon can read any file that its client can, so name only "
                    "one that you trust."},
    [SETTING_SERVICE] =
        {"KILN_SERVICE", "service", KIND_TEXT, "on",
         .help = "use the system service: on, off, or its socket",
         .details = "The service is used where one runs and cache_path is not set. A user with "
                    "bundles, a remote cache or keys of their own, or other options for its "
                    "remote cache, does not use it."},
    [SETTING_NVRTC] =
        {"KILN_NVRTC", "nvrtc", KIND_PATH, NULL, .help = "the path of libnvrtc.so",
         .details = "A toolkit's or environment's directory will do too. By default the first "
                    "match wins: in the environment where pip installed Kiln; under CUDA_HOME, "
                    "CUDA_PATH, VIRTUAL_ENV, CONDA_PREFIX and the prefix of the python3 on PATH; "
                    "in LD_LIBRARY_PATH, /usr/local/cuda, /opt/cuda, /usr/local/cuda-* and the "
                    "system's library directories; and last in build/nvrtc/default, which "
                    "`make demo` fills. libnvrtc-builtins must be beside the library. This "
                    "setting plays no part under `kiln run`."},
    [SETTING_NVJITLINK] = {"KILN_NVJITLINK", "nvjitlink", KIND_PATH, NULL,
                           .help = "the path of libnvJitLink.so (default beside NVRTC)"},
    [SETTING_NVFATBIN] = {"KILN_NVFATBIN", "nvfatbin", KIND_PATH, NULL,
                          .help = "the path of libnvfatbin.so (default beside NVRTC)"},
    [SETTING_STD_HEADERS] = {"KILN_STD_HEADERS", "std_headers", KIND_SWITCH, "on",
                             .help = "offer <cstdint>, <tuple> and the like"},
    [SETTING_PCH] =
        {"KILN_PCH", "pch", KIND_SWITCH, "on", .help = "reuse parsed headers between compiles",
         .details = "Globals may then be ordered differently; turn it off for NVRTC's exact "
                    "bytes. LTO IR then hits only from the same working directory, and not with "
                    "bundled headers in a new directory."},
    [SETTING_COMPILE_AHEAD] =
        {"KILN_COMPILE_AHEAD", "compile_ahead", KIND_SWITCH, "on",
         .help = "after a change, compile a program's next kernels early",
         .details = "When a header, an option or NVRTC has changed, spare workers compile the "
                    "kernels that the program asked for next in its earlier runs."},
    [SETTING_DISABLE] =
        {"KILN_DISABLE", "disable", KIND_SWITCH, "off", .help = "compile without the cache",
         .details = "Nothing is looked up or stored. The compile runs in the daemon or, under "
                    "`kiln run`, in the program."},
    [SETTING_LOG] =
        {"KILN_LOG", "log", KIND_TEXT, NULL,
         .help = "log `kiln run`'s compiles: 1 for stderr, or a file",
         .details = "A value with a slash or a dot is a file to append to. By default nothing is "
                    "logged."},
    [SETTING_BASE_DIRS] =
        {"KILN_BASE_DIRS", "base_dirs", KIND_PATHS, NULL,
         .help = "directories whose location does not count, joined by colons",
         .details = "Examples are a checkout and a virtual environment. The first on one machine "
                    "stands for the first on another, and so on, so that requests which differ "
                    "only in these paths share entries. A request whose code may hold the path, "
                    "as with `-lineinfo`, assert or `__FILE__`, keeps its real paths."},
    [SETTING_INSTALLED_DIRS] =
        {"KILN_INSTALLED_DIRS", "installed_dirs", KIND_TEXT, NULL,
         .help = "more directories of installed headers, joined by colons; or off",
         .details = "On a network mount, a process checks each installed header only once. That "
                    "covers the toolkit, site-packages and a conda environment's include "
                    "directory, and the directories named here, which must be absolute and "
                    "spelled as the compile spells them. With off, every header is checked for "
                    "every request."},
    [SETTING_KEEP_CLIENT_CACHES] =
        {"KILN_KEEP_CLIENT_CACHES", "keep_client_caches", KIND_SWITCH, "off",
         .help = "have `kiln run` leave CuPy's own disk cache on",
         .details = "That cache answers before Kiln is asked, and does not notice an edited "
                    "header."},
    [SETTING_UPLOAD_WAIT] =
        {"KILN_UPLOAD_WAIT", "upload_wait", KIND_SECONDS, "10",
         .help = "seconds that an exit may wait for uploads; 0 for none",
         .details = "A container or a batch job ends with its command, and takes the daemon with "
                    "it. So a process that has compiled waits until the remote cache has its "
                    "results. It does not wait for a remote cache that is known to be failing."},
    [SETTING_MAX_SIZE] =
        {"KILN_MAX_SIZE", "max_size", KIND_SIZE, "5 GiB",
         .help = "the store's size on disk; 0 for no limit",
         .details = "An empty store takes 80 KiB. In the system service, the limit is for each "
                    "user."},
    [SETTING_MEMORY_SIZE] = {"KILN_MEMORY_SIZE", "memory_size", KIND_SIZE, "128 MiB",
                             .help = "results kept in the daemon's memory",
                             .details = "In the system service, the limit is for each user."},
    [SETTING_WORKERS] =
        {"KILN_WORKERS", "workers", KIND_COUNT, "0", .help = "compiles at once; 0 for one a core",
         .details = "Only the cores that the daemon's affinity and cgroup allow are counted."},
    [SETTING_TIMEOUT] = {"KILN_TIMEOUT", "timeout", KIND_SECONDS, "900",
                         .help = "seconds for one compile; 0 for no limit"},
    [SETTING_WORKER_MEMORY] =
        {"KILN_WORKER_MEMORY", "worker_memory", KIND_SIZE, "16 GiB",
         .help = "memory for one compile; 0 for no limit",
         .details = "The limit is on a worker's resident size, which is sampled every 100 ms."},
    [SETTING_PCH_SIZE] =
        {"KILN_PCH_SIZE", "pch_size", KIND_SIZE, "2 GiB",
         .help = "precompiled headers on disk; 0 for none",
         .details = "They also take at most a quarter of the free space, and do not count against "
                    "KILN_MAX_SIZE. In the system service, the limit is for each user."},
    [SETTING_PCH_SHARE] =
        {"KILN_PCH_SHARE", "pch_share", KIND_SWITCH, "on",
         .help = "keep precompiled headers for other workers and later daemons",
         .details =
             "When it is off, each worker uses only those that it made, and they go with it."},
    [SETTING_IDLE_TIMEOUT] =
        {"KILN_IDLE_TIMEOUT", "idle_timeout", KIND_SECONDS, "900",
         .help = "idle seconds until the daemon leaves; 0 for never",
         .details = "The system service stays, and closes the idle user's store and frees their "
                    "memory."},
    [SETTING_COMPILERS] =
        {"KILN_COMPILERS", "compilers", KIND_PATHS, NULL,
         .help = "a daemon's own libraries or toolkits, joined by colons",
         .details = "Each is a libnvrtc.so, a libnvJitLink.so, or a toolkit's or environment's "
                    "directory. The system service loads no others. Any other daemon prefers them "
                    "to the same build at a client's path."},
    [SETTING_LOG_LEVEL] = {"KILN_LOG_LEVEL", "log_level", KIND_TEXT, "info",
                           .help = "how much the daemon logs: error, warning, info, or debug, "
                                   "which follows each request"},
    [SETTING_USER_CONNECTIONS] = {"KILN_USER_CONNECTIONS", "user_connections", KIND_COUNT, "1024",
                                  .help = "service: one user's connections; 0 for no limit"},
    [SETTING_USER_QUEUE] = {"KILN_USER_QUEUE", "user_queue", KIND_COUNT, "4096",
                            .help = "service: one user's requests in flight; 0 for no limit"},
    [SETTING_USER_BYTES] =
        {"KILN_USER_BYTES", "user_bytes", KIND_SIZE, "4 GiB",
         .help = "service: one user's bytes in flight; 0 for no limit",
         .details = "This is the memory that the user's requests, entries being checked and "
                    "unread answers take."},
    [SETTING_LOCAL_PATH] =
        {"KILN_LOCAL_PATH", "local_path", KIND_PATH, NULL,
         .help = "where the store goes if its directory is shared (default /var/tmp)",
         .details = "That is so when the cache directory is on a network file system, or an older "
                    "release on another host holds its lock."},
    [SETTING_BUNDLES] =
        {"KILN_BUNDLES", "bundles", KIND_PATHS, NULL,
         .help = "bundles to mount, or directories of them, joined by colons",
         .details = "Bundles come from `kiln export`, and are mounted read-only. A directory "
                    "stands for its files that end in .kiln."},
    [SETTING_REMOTE] =
        {"KILN_REMOTE", "remote", KIND_URL, NULL,
         .help = "a remote cache: redis(s)://, s3://, http(s):// or file://",
         .details = "It is asked after a local miss. The forms are "
                    "`redis(s)://USER:PASSWORD@HOST:PORT/DATABASE`, `s3://BUCKET/PREFIX` with the "
                    "usual `AWS_*` variables, `http(s)://HOST/PATH` and `file://DIRECTORY`. On "
                    "Redis and in a directory, one machine compiles and the others wait for it. "
                    "By default there is none, unless several machines share the cache directory; "
                    "off prevents that too."},
    [SETTING_REMOTE_READ_ONLY] = {"KILN_REMOTE_READ_ONLY", "remote_read_only", KIND_SWITCH, "off",
                                  .help = "fetch from the remote cache, and write nothing"},
    [SETTING_REMOTE_SOURCE] = {"KILN_REMOTE_SOURCE", "remote_source", KIND_SWITCH, "off",
                               .help = "upload sources and headers too"},
    [SETTING_REMOTE_TIMEOUT] = {"KILN_REMOTE_TIMEOUT", "remote_timeout", KIND_SECONDS, "5",
                                .help = "seconds to wait for the remote cache's answer",
                                .details = "It must be at least 0.1."},
    [SETTING_REMOTE_LEASE] = {"KILN_REMOTE_LEASE", "remote_lease", KIND_SECONDS, "15",
                              .help = "seconds until a dead node's compile is taken over",
                              .details = "It must be at least 0.1."},
    [SETTING_REMOTE_EXPIRY] = {"KILN_REMOTE_EXPIRY", "remote_expiry", KIND_AGE, "30d",
                               .help =
                                   "how long the remote cache keeps an unused entry; 0 for ever"},
    [SETTING_SIGNING_KEY] = {"KILN_SIGNING_KEY", "signing_key", KIND_PATH, NULL,
                             .help = "sign uploads and bundles with this file's key",
                             .details = "The file comes from `kiln keygen`."},
    [SETTING_TRUSTED_KEYS] =
        {"KILN_TRUSTED_KEYS", "trusted_keys", KIND_PATHS, NULL,
         .help = "take only what these files' keys have signed",
         .details = "The files hold public keys, and are joined by colons. If any is named, "
                    "remote entries and bundles need a signature by one of the keys, or by the "
                    "signing key. That includes entries that a client without keys has taken into "
                    "the store."},
};

const struct setting_group setting_groups[SETTING_COUNT] = {
    [SETTING_CACHE_PATH] = {"Read by each client", ""},
    [FIRST_DAEMON_SETTING] =
        {"Read when a daemon starts or reloads",
         "A daemon has the environment of the client that starts it. Run `kiln stop` after "
         "changing one of these, or send the daemon SIGHUP after changing a file. A client that "
         "has set another value than the running daemon's warns once. A value that cannot be "
         "read is an error that names it."},
    [FIRST_SERVICE_SETTING] = {"Read when the system service starts or reloads", ""},
    [FIRST_FIXED_SETTING] = {"Read only when a daemon starts", ""},
    [FIRST_CLIENT_SETTING] =
        {"Sent by each client to its daemon",
         "These hold for the client's own requests, whoever started the daemon, and so do the "
         "client's `AWS_*` variables, certificates and proxies. A daemon that was started by "
         "hand or by systemd, or is named in KILN_SERVER, supplies its own values for those that "
         "a client leaves unset. The system service, and a daemon on another machine, are sent "
         "no remote cache, bundles, credentials or signing key; a client that has other ones "
         "than theirs uses its own daemon."},
};

enum setting setting_named(const char *name, const char **ret_similar) {
    bool prefixed = strncasecmp(name, SETTING_PREFIX, strlen(SETTING_PREFIX)) == 0;
    struct suggestion suggestion = {.typed = prefixed ? name + strlen(SETTING_PREFIX) : name};
    enum setting nearest = SETTING_COUNT;
    for (enum setting each = 0; each < SETTING_COUNT; each++)
        if (suggestion_offer(&suggestion, setting_table[each].name)) nearest = each;
    *ret_similar = prefixed && suggestion.best ? setting_table[nearest].variable : suggestion.best;
    return suggestion.distance ? SETTING_COUNT : nearest;
}

const char *env_text(const char *variable) {
    const char *value = secure_getenv(variable);
    return value && *value ? value : NULL;
}
