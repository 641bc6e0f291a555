#include "tests/gpu/helpers.h"

_Thread_local kiln_error err;

/* Unlike Check's assertions, this records nothing on success, so that it can be used in threads and
 * long loops. */
void status_is(kiln_status got, kiln_status wanted, const char *words, const char *file, int line) {
    if (got == wanted && (got == KILN_OK || (err.code == got && strstr(err.text, words)))) return;
    ck_abort_msg("%s:%d: wanted %s \"%s\", got %s \"%s\"", file, line, kiln_status_name(wanted),
                 words, kiln_status_name(got), got == KILN_OK ? "" : err.text);
}

kiln_kernel *kernel_of(const kiln_source *source, const char *name) {
    static kiln_kernel *volatile kernels[256];
    static size_t count;
    kiln_program *program;
    kiln_kernel *kernel;
    OK(kiln_program_create(source, &program, &err));
    OK(kiln_kernel_create(program, name, NULL, 0, &kernel, &err));
    kiln_program_free(program);
    ck_assert_uint_lt(count, COUNT_OF(kernels));
    return kernels[count++] = kernel;
}

kiln_kernel *kernel_in_text(const char *text, const char *name) {
    return kernel_of(&(kiln_source){sizeof(kiln_source), .text = text}, name);
}

kiln_kernel *kernel_in_file(const char *path, const char *name) {
    return kernel_in_text(get_file(path), name);
}

const kiln_shape *row_of(uint64_t threads, void *stream) {
    static _Thread_local kiln_shape shape;
    shape = (kiln_shape){sizeof shape, .threads = threads, .stream = stream};
    return &shape;
}

kiln_buffer buffer_of(size_t element_size, size_t count, const void *values) {
    kiln_array array = {sizeof array, .element_size = element_size, .count = count};
    kiln_buffer buffer;
    OK(kiln_buffer_create(&array, &buffer, &err));
    if (values) memcpy(on_host(buffer, KILN_WRITE), values, count * element_size);
    return buffer;
}

kiln_buffer words(size_t count) {
    return buffer_of(sizeof(unsigned), count, NULL);
}

kiln_buffer view_of(kiln_buffer buffer, size_t offset, size_t count) {
    kiln_buffer view;
    OK(kiln_buffer_view(buffer, offset, count, &view, &err));
    return view;
}

void *on_host(kiln_buffer buffer, kiln_access access) {
    void *address;
    OK(kiln_buffer_host(buffer, access, &address, &err));
    return address;
}

static unsigned count_of(kiln_buffer buffer) {
    kiln_buffer_info info = KILN_BUFFER_INFO_INIT;
    OK(kiln_buffer_describe(buffer, &info, &err));
    return (unsigned)info.count;
}

void launch_fill(kiln_buffer to, unsigned value, void *stream) {
    static kiln_kernel *fill;
    if (!fill) fill = kernel_in_file(ARITHMETIC, "fill");
    unsigned count = count_of(to);
    OK(kiln_launch(fill, row_of(count, stream),
                   ARGUMENTS(KILN_VALUE(count), KILN_VALUE(value), KILN_BUFFER(to, KILN_WRITE)),
                   &err));
}

void launch_add(kiln_buffer from, kiln_buffer to, void *stream) {
    static kiln_kernel *add;
    if (!add) add = kernel_in_file(ARITHMETIC, "add");
    unsigned count = count_of(to);
    OK(kiln_launch(add, row_of(count, stream),
                   ARGUMENTS(KILN_VALUE(count), KILN_BUFFER(from, KILN_READ),
                             KILN_BUFFER(to, KILN_READ_WRITE)),
                   &err));
}

const char *words_in(kiln_buffer buffer) {
    const unsigned *values = on_host(buffer, KILN_READ);
    const char *text = "";
    for (unsigned i = 0; i < count_of(buffer); i++)
        text = format("%s%s%u", text, i ? " " : "", values[i]);
    return text;
}
