/* See gates.h. A gate jumps to `enter` with its own address in a scratch register. */
#include "client/dropin/nvrtc/functions.h"
#include "client/dropin/exports/trampolines.h"

#if defined(__x86_64__)

.macro gate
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
    call gate_route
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

.macro gate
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
    bl gate_route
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
#error "the drop-in has gates for x86-64 and AArch64 only"
#endif

.macro named_gate symbol
    .balign GATE_SIZE
    .globl \symbol
    .type \symbol, %function
\symbol:
    gate
    .size \symbol, . - \symbol
    .set used, used + 1
.endm

/* With one @ the version is not the default, which dlsym does not see. */
.macro linked_gate name, version
    named_gate kiln_gate_\@
    .symver kiln_gate_\@, \name@\version
.endm

#define LINKED_GATE(name, role, kind) linked_gate name, \version;
.macro linked_gates version
    GATED_FUNCTIONS(LINKED_GATE)
.endm

    .set used, 0
    .balign GATE_SIZE
    .globl gates
    .hidden gates
gates:
    .cfi_startproc
    named_gate dlsym
    named_gate dladdr
    named_gate dladdr1
#define GATES_OF(version) linked_gates version;
    SYMBOL_VERSIONS(GATES_OF)
    .rept GATE_COUNT - used
    .balign GATE_SIZE
    gate
    .endr
    .cfi_endproc

    .section .note.GNU-stack, "", %progbits
