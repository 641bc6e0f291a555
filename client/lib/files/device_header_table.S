/* See file_server.c. The Makefile defines DEVICE_HEADERS as the names of the files. */
    .section .rodata.device_header_table, "a"
    .globl device_header_table
    .hidden device_header_table
device_header_table:
    .irp name, DEVICE_HEADERS
    .asciz "\name"
    .incbin "client/device/\name"
    .byte 0
    .endr
    .byte 0

    .section .note.GNU-stack, "", %progbits
