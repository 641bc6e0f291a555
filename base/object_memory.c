#include "base/object_memory.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Some numerical programs have static arrays of gigabytes, which would take seconds to read. */
#define MAX_VARIABLES_SIZE (64 * MIB)

static uintptr_t page_of(uintptr_t address) {
    return address & ~((uintptr_t)getpagesize() - 1);
}

/* The kernel reads the new mask before it refuses the invalid request. */
static bool is_readable(uintptr_t address) {
    return syscall(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) == 0 || errno != EFAULT;
}

/* Has the kernel add 0 to the word. */
static bool is_writable(void **word) {
    int add_nothing = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0);
    return syscall(SYS_futex, word, FUTEX_WAKE_OP_PRIVATE, 0, 0, word, add_nothing) >= 0 ||
           errno != EFAULT;
}

bool object_word_is_in_relro(const struct object *object, void *const *word) {
    for (size_t i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        uintptr_t start = object->base + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO)
            return (uintptr_t)word >= page_of(start) &&
                   (uintptr_t)word < page_of(start + segment->p_memsz);
    }
    return false;
}

bool object_set_word(const struct object *object, void **word, void *value) {
    if (is_writable(word)) {
        *word = value;
        return true;
    }
    void *page = pointer_to(page_of((uintptr_t)word));
    size_t size = (size_t)getpagesize();
    if (!object_word_is_in_relro(object, word) || mprotect(page, size, PROT_READ | PROT_WRITE) < 0)
        return false;
    *word = value;
    mprotect(page, size, PROT_READ);
    return true;
}

/* The sanitizers would object to reading between variables, and to reading those of other threads.
 */
__attribute__((no_sanitize("address", "thread"))) static bool
find_word(void **word, void **end, word_test *test, void *context) {
    for (; word < end; word++)
        if (*word && test(word, *word, context)) return true;
    return false;
}

bool object_find_variable(const struct object *object, word_test *test, void *context) {
    const uintptr_t word_mask = sizeof(void *) - 1;
    for (size_t i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        bool has_variables = segment->p_type == PT_LOAD && segment->p_flags & PF_W;
        if (!has_variables || segment->p_memsz > MAX_VARIABLES_SIZE) continue;
        uintptr_t start = object->base + segment->p_vaddr;
        uintptr_t end = (start + segment->p_memsz) & ~word_mask;
        for (uintptr_t at = (start + word_mask) & ~word_mask, next; at < end; at = next) {
            next = min_u64(end, page_of(at) + (uintptr_t)getpagesize());
            if (object_word_is_in_relro(object, pointer_to(at)) || !is_readable(at)) continue;
            if (find_word(pointer_to(at), pointer_to(next), test, context)) return true;
        }
    }
    return false;
}
