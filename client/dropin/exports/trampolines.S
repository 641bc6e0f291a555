/* See trampolines.h. A trampoline jumps to `enter` with its own address in a scratch register. */
#include "client/dropin/exports/trampolines.h"

#if defined(__x86_64__)

.macro trampoline
0:  endbr64
    lea 0b(%rip), %r11
    jmp enter
.endm

#define FRAME 184

    .text
enter:
    .cfi_startproc
    sub $FRAME, %rsp
    .cfi_adjust_cfa_offset FRAME
    .set at, 0
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
    mov %\register, at(%rsp)
    .set at, at + 8
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups %xmm\n, 56 + 16 * \n(%rsp)
    .endr

    mov %rsp, %rdi
    mov %r11, %rsi
    mov FRAME(%rsp), %rdx
    lea trampolines(%rip), %rcx
    call route
    mov %rax, %r11

    .set at, 0
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
    mov at(%rsp), %\register
    .set at, at + 8
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups 56 + 16 * \n(%rsp), %xmm\n
    .endr
    add $FRAME, %rsp
    .cfi_adjust_cfa_offset -FRAME
    test %r11, %r11
    jz 1f
    jmp *%r11
1:  mov %rdi, %rax
    ret
    .cfi_endproc

#elif defined(__aarch64__)

.macro trampoline
0:  hint 34 /* bti c */
    adr x16, 0b
    b enter
.endm

#define FRAME 224

    .text
enter:
    .cfi_startproc
    stp x29, x30, [sp, -FRAME]!
    .cfi_adjust_cfa_offset FRAME
    .cfi_rel_offset x29, 0
    .cfi_rel_offset x30, 8
    mov x29, sp
    stp x0, x1, [sp, 16]
    stp x2, x3, [sp, 32]
    stp x4, x5, [sp, 48]
    stp x6, x7, [sp, 64]
    str x8, [sp, 80]
    stp q0, q1, [sp, 96]
    stp q2, q3, [sp, 128]
    stp q4, q5, [sp, 160]
    stp q6, q7, [sp, 192]

    add x0, sp, 16
    mov x1, x16
    mov x2, x30
    adr x3, trampolines
    bl route
    mov x16, x0

    ldp x0, x1, [sp, 16]
    ldp x2, x3, [sp, 32]
    ldp x4, x5, [sp, 48]
    ldp x6, x7, [sp, 64]
    ldr x8, [sp, 80]
    ldp q0, q1, [sp, 96]
    ldp q2, q3, [sp, 128]
    ldp q4, q5, [sp, 160]
    ldp q6, q7, [sp, 192]
    ldp x29, x30, [sp], FRAME
    .cfi_adjust_cfa_offset -FRAME
    .cfi_restore x29
    .cfi_restore x30
    cbz x16, 1f
    br x16
1:  ret
    .cfi_endproc

#else
#error "the drop-in has trampolines for x86-64 and AArch64 only"
#endif

.macro named symbol
    .balign TRAMPOLINE_SIZE
    .globl \symbol
    .type \symbol, %function
\symbol:
    trampoline
    .size \symbol, . - \symbol
    .set used, used + 1
.endm

/* With one @ the version is not the default, which dlsym does not see. */
.macro linked version, before, name, after
    named kiln_trampoline_\@
    .symver kiln_trampoline_\@, \before\name\after@\version
.endm

/* Defines a macro for the tool's functions, and calls it for each spelling. */
#define LINKED(name, role, kind) linked \version, \before, name, \after;
#define FOR_SPELLING(version, before, after) all_functions version, before, after;
#define TOOL(tool, FUNCTIONS, SPELLINGS)                                   \
    .macro all_functions version, before, after; FUNCTIONS(LINKED) .endm; \
    SPELLINGS(FOR_SPELLING) .purgem all_functions;

    .set used, 0
    .balign TRAMPOLINE_SIZE
    .globl trampolines
    .hidden trampolines
trampolines:
    .cfi_startproc
    named dlsym
    named dladdr
    named dladdr1
    named kiln_trampoline_dlopen
    INTERPOSED_TOOLS(TOOL)
    .rept TRAMPOLINE_COUNT - used
    .balign TRAMPOLINE_SIZE
    trampoline
    .endr
    .cfi_endproc

    .section .note.GNU-stack, "", %progbits
