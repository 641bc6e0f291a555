/* link-caller LIBRARY ARGUMENT...: makes one link, and prints each call's status and the outputs'
 * hashes. An argument is an option if it starts with a dash, and otherwise TYPE:FILE, where TYPE is
 * a digit of nvJitLinkInputType. */
#include <stdlib.h>

#include "nvjitlink_api.h"

static void print_output(const char *what, int (*size_of)(void *, size_t *),
                         int (*copy)(void *, char *), void *handle) {
    size_t size = 0;
    int status = size_of(handle, &size);
    char *bytes = calloc(size + 1, 1);
    if (!bytes) abort();
    if (status == 0) status = copy(handle, bytes);
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++) hash = hash * 1099511628211U + (uint8_t)bytes[i];
    printf("%s: %d, %zu bytes, %llx\n", what, status, size, (unsigned long long)hash);
    free(bytes);
}

int main(int argc, char **argv) {
    if (argc < 2 || !nvjitlink_load(argv[1])) return 2;
    char **options = argv + 2, **inputs = options;
    while (*inputs && **inputs == '-') inputs++;
    void *handle = NULL;
    printf("create: %d\n",
           nvjitlink.Create(&handle, (uint32_t)(inputs - options), (const char *const *)options));
    for (; *inputs; inputs++)
        printf("add %s: %d\n", *inputs,
               nvjitlink.AddFile(handle, (uint32_t)(**inputs - '0'), *inputs + 2));
    printf("complete: %d\n", nvjitlink.Complete(handle));
    print_output("errors", nvjitlink.GetErrorLogSize, nvjitlink.GetErrorLog, handle);
    print_output("cubin", nvjitlink.GetLinkedCubinSize, nvjitlink.GetLinkedCubin, handle);
    print_output("PTX", nvjitlink.GetLinkedPtxSize, nvjitlink.GetLinkedPtx, handle);
    return nvjitlink.Destroy(&handle);
}
