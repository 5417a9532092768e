// Makes the file EMBED_FILE into `const unsigned char EMBED_NAME[]`, followed by a zero byte, and
// `const size_t EMBED_SIZE`, which does not count that byte.
    .section .rodata
    .globl EMBED_NAME, EMBED_SIZE
    .hidden EMBED_NAME, EMBED_SIZE
    .balign 16
EMBED_NAME:
    .incbin EMBED_FILE
1:  .byte 0
    .balign 8
EMBED_SIZE:
    .quad 1b - EMBED_NAME

    .section .note.GNU-stack, "", %progbits
