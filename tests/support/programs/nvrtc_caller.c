/* ./user NAME SOURCE [OPTION]...: an unmodified program that compiles with NVRTC, and prints all
 * that it gets. Tests build it, as a program or a plug-in, in the ways that real ones are built:
 *
 *   by default       linked
 *   -DFROM=HANDLE    by dlsym from HANDLE, which may use the loaded `library`
 *   -DFROM_TABLE     through pointers that a copy built with -DTABLE gives out, as in PyTorch
 *   -DSTORED         through pointers from dlsym that it stored when it was loaded, as in CuPy
 *
 * USER_LIBRARY is loaded first, USER_REPLACEMENT is renamed over it, USER_GETTER names a further
 * size to print, USER_BREAKS is a header to delete before a second compile, USER_PUTENV is put into
 * the environment after the load, USER_HEADER is a file to pass as the in-memory header memory.h,
 * and USER_THREADS makes threads compile while the program forks.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef MODE
#define MODE RTLD_LOCAL
#endif

int nvrtcVersion(int *major, int *minor);
int nvrtcCreateProgram(void **, const char *, const char *, int, char **, char **);
int nvrtcCompileProgram(void *program, int count, char **options);
int nvrtcGetProgramLog(void *program, char *out);
int nvrtcGetPTX(void *program, char *out);
int nvrtcGetCUBINSize(void *program, size_t *ret_size);
int nvrtcGetCUBIN(void *program, char *out);
int nvrtcDestroyProgram(void **program);

void *table_entry(const char *name);
int user_main(int argc, char **argv);

#if defined(FROM)
#define CALL(function) ((__typeof__(function) *)dlsym(FROM, #function))
#elif defined(FROM_TABLE) || defined(STORED)
#define CALL(function) ((__typeof__(function) *)table_entry(#function))
#else
#define CALL(function) function
#endif

#ifdef TABLE
#define ENTRY(function) \
    if (strcmp(name, #function) == 0) return (void *)function
void *table_entry(const char *name) {
    ENTRY(nvrtcVersion);
    ENTRY(nvrtcCreateProgram);
    ENTRY(nvrtcCompileProgram);
    ENTRY(nvrtcGetProgramLog);
    ENTRY(nvrtcGetPTX);
    ENTRY(nvrtcGetCUBINSize);
    ENTRY(nvrtcGetCUBIN);
    return (void *)nvrtcDestroyProgram;
}
#endif

#ifdef STORED
static const char *const stored_names[] = {
    "nvrtcVersion", "nvrtcCreateProgram", "nvrtcCompileProgram", "nvrtcGetProgramLog",
    "nvrtcGetPTX",  "nvrtcGetCUBINSize",  "nvrtcGetCUBIN",       "nvrtcDestroyProgram"};
static void *stored[sizeof stored_names / sizeof *stored_names];

/* A search for the stored functions must not read this. */
static char guard_page[1 << 16] __attribute__((aligned(1 << 16)));

__attribute__((constructor)) static void store_functions(void) {
    mprotect(guard_page, sizeof guard_page, PROT_NONE);
    void *nvrtc = dlopen(getenv("USER_LIBRARY"), RTLD_NOW);
    for (size_t i = 0; i < sizeof stored / sizeof *stored; i++)
        stored[i] = dlsym(nvrtc, stored_names[i]);
}

/* LeakSanitizer reads every variable at the exit. */
__attribute__((destructor)) static void remove_guard(void) {
    mprotect(guard_page, sizeof guard_page, PROT_READ);
}

void *table_entry(const char *name) {
    size_t i = 0;
    while (strcmp(name, stored_names[i]) != 0) i++;
    return stored[i];
}
#endif

#define MAX_BYTES (1 << 20)
#define THREADS 4
#define ROUNDS 10

static void *library;
static char **arguments;
static int option_count;

static void print_further_size(void *program, FILE *out) {
    size_t size = 0;
#ifdef LINKED_GETTER
    int LINKED_GETTER(void *program, size_t *ret_size);
    LINKED_GETTER(program, &size);
#endif
    const char *getter = getenv("USER_GETTER");
    if (getter) ((int (*)(void *, size_t *))dlsym(library, getter))(program, &size);
    fprintf(out, "further size %zu\n", size);
}

static char *read_header(const char *path) {
    FILE *file = path ? fopen(path, "r") : NULL;
    char *text = NULL;
    if (file && getdelim(&text, &(size_t){0}, '\0', file) < 0) abort();
    if (file) fclose(file);
    return text;
}

/* Returns what to print. */
static void *compile(void *unused) {
    char *text = unused, *bytes = calloc(1, MAX_BYTES);
    size_t length;
    FILE *out = open_memstream(&text, &length);
    void *program = NULL;
    int major = 0, minor = 0;
    size_t size = 0, hash = 0;
    CALL(nvrtcVersion)(&major, &minor);
    char *header_names[] = {"memory.h"}, *header_texts[] = {read_header(getenv("USER_HEADER"))};
    CALL(nvrtcCreateProgram)
    (&program, arguments[2], arguments[1], !!*header_texts, header_texts, header_names);
    free(*header_texts);
    int status = CALL(nvrtcCompileProgram)(program, option_count, arguments + 3);
    const char *header = getenv("USER_BREAKS");
    if (header && unlink(header) == 0)
        status = CALL(nvrtcCompileProgram)(program, option_count, arguments + 3);
    CALL(nvrtcGetProgramLog)(program, bytes);
    fprintf(out, "NVRTC %d.%d, status %d\n%s", major, minor, status, bytes);
    CALL(nvrtcGetPTX)(program, bytes);
    fputs(bytes, out);
    CALL(nvrtcGetCUBINSize)(program, &size);
    CALL(nvrtcGetCUBIN)(program, bytes);
    for (size_t i = 0; i < size; i++) hash = hash * 31 + (unsigned char)bytes[i];
    fprintf(out, "cubin of %zu bytes, %zx\n", size, hash);
    print_further_size(program, out);
    CALL(nvrtcDestroyProgram)(&program);
    fclose(out);
    free(bytes);
    return text;
}

static void *compile_again(void *expected) {
    for (int round = 0; round < ROUNDS; round++) {
        char *text = compile(NULL);
        if (strcmp(text, expected) != 0) abort();
        free(text);
    }
    return NULL;
}

static void compile_in_children(char *expected) {
    for (int i = 0, status; i < THREADS; i++) {
        if (fork() == 0) _exit(compile_again(expected) != NULL);
        if (wait(&status) < 0 || status) abort();
    }
}

/* A fork beside running threads can leave AddressSanitizer's own allocator locked. */
#ifdef __SANITIZE_ADDRESS__
#define FORKS_BESIDE_THREADS 0
#else
#define FORKS_BESIDE_THREADS 1
#endif

static void compile_everywhere(char *expected) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, compile_again, expected);
    if (FORKS_BESIDE_THREADS) compile_in_children(expected);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    if (!FORKS_BESIDE_THREADS) compile_in_children(expected);
}

int user_main(int argc, char **argv) {
    const char *path = getenv("USER_LIBRARY"), *replacement = getenv("USER_REPLACEMENT");
    if (path && !(library = dlopen(path, RTLD_NOW | MODE))) return 2;
    if (path && replacement && rename(replacement, path) < 0) return 3;
    char *variable = getenv("USER_PUTENV");
    if (variable) putenv(variable);
    arguments = argv;
    option_count = argc - 3;
    char *text = compile(NULL);
    if (getenv("USER_THREADS")) compile_everywhere(text);
    fputs(text, stdout);
    free(text);
    /* Nobody may have left it a child, though a container's first process adopts every daemon. */
    return getpid() == 1 || waitpid(-1, NULL, WNOHANG) < 0 ? 0 : 4;
}

int main(int argc, char **argv) {
    return user_main(argc, argv);
}
