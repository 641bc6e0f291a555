/* Linked into the worker under AddressSanitizer. Nearly all of a worker's allocations are NVRTC's,
 * which the sanitizer cannot check. With the usual quarantine of 256 MB, each compile would fault
 * in new memory for them. */

/* NOLINTBEGIN(*-reserved-identifier) */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void) {
    return "quarantine_size_mb=4:malloc_context_size=2:allocator_release_to_os_interval_ms=-1";
}
/* NOLINTEND(*-reserved-identifier) */
