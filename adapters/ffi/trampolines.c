/* The bytes of libffi's trampolines and stubs on each CPU, and how they move the stack pointer. */
#include "adapters/ffi/trampolines.h"

#define BYTES(text) text, sizeof(text) - 1

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define BTI_C "\x5f\x24\x03\xd5"

/* A static trampoline's data is at the same offset in the next page: the closure's address, and
 * then the stub's. The arguments are the low bytes of the displacements that reach them. */
#define X64_STATIC(closure, stub)                                                                  \
    "\x48\x83\xec\x10"                    /* sub $16, %rsp */                                      \
    "\x4c\x89\x14\x24"                    /* mov %r10, (%rsp) */                                   \
    "\x4c\x8b\x15" closure "\x0f\x00\x00" /* mov closure(%rip), %r10 */                            \
    "\x4c\x89\x54\x24\x08"                /* mov %r10, 8(%rsp) */                                  \
    "\x4c\x8b\x15" stub "\x0f\x00\x00"    /* mov stub(%rip), %r10 */                               \
    "\x41\xff\xe2"                        /* jmp *%r10 */

/* A jump of two or five bytes follows. We register only its first byte, which is all that a pc can
 * be. */
#define X64_STUB                                                                                   \
    "\x4c\x8b\x54\x24\x08" /* mov 8(%rsp), %r10 */                                                 \
    "\x48\x83\xc4\x10"     /* add $16, %rsp */

#define A64_STUB                                                                                   \
    "\xf1\x07\x40\xf9" /* ldr x17, [sp, #8] */                                                     \
    "\xff\x43\x00\x91" /* add sp, sp, #16; a branch follows */

static const ju_ffi_code trampolines[] = {
    {JU_ARCH_X86_64,
     BYTES(ENDBR64 "\x4c\x8d\x15\xf5\xff\xff\xff" /* lea closure(%rip), %r10 */
                   "\xff\x25\x07\x00\x00\x00"),   /* jmp *target(%rip) */
     17, 0, 0, 0},
    {JU_ARCH_X86_64, BYTES(X64_STATIC("\xf1", "\xed")), 30, 4, 30, 4096 + 8},
    {JU_ARCH_X86_64, BYTES(ENDBR64 X64_STATIC("\xed", "\xe9")), 34, 8, 34, 4096 + 8},
    {JU_ARCH_AARCH64,
     BYTES("\x90\x00\x00\x58"   /* ldr x16, target */
           "\xf1\xff\xff\x10"   /* adr x17, closure */
           "\x00\x02\x1f\xd6"), /* br x16 */
     12, 0, 0, 0},
    {JU_ARCH_AARCH64,
     BYTES("\xff\x43\x00\xd1"   /* sub sp, sp, #16 */
           "\xf1\x03\x00\xf9"   /* str x17, [sp] */
           "\xd1\xff\x01\x10"   /* adr x17, closure */
           "\x31\x02\x40\xf9"   /* ldr x17, [x17] */
           "\xf1\x07\x00\xf9"   /* str x17, [sp, #8] */
           "\xb1\xff\x01\x10"   /* adr x17, stub */
           "\x31\x02\x40\xf9"   /* ldr x17, [x17] */
           "\x20\x02\x1f\xd6"), /* br x17 */
     32, 4, 32, 16384 + 8},
    {0}};

static const ju_ffi_code stubs[] = {{JU_ARCH_X86_64, BYTES(X64_STUB), 10, 0, 9, 0},
                                    {JU_ARCH_X86_64, BYTES(ENDBR64 X64_STUB), 14, 0, 13, 0},
                                    {JU_ARCH_AARCH64, BYTES(A64_STUB), 12, 0, 8, 0},
                                    {JU_ARCH_AARCH64, BYTES(BTI_C A64_STUB), 16, 0, 12, 0},
                                    {0}};

/* Unlike memcmp, this never reads past the first byte that differs, where the mapping may end. */
static const ju_ffi_code *match(const ju_ffi_code *known, const char *code) {
    for (; code && known->bytes; known++) {
        size_t same = 0;
        while (known->arch == ju_host_arch() && same < known->byte_count &&
               code[same] == known->bytes[same])
            same++;
        if (same == known->byte_count)
            return known;
    }
    return NULL;
}

const ju_ffi_code *ju_ffi_match_trampoline(const void *code) {
    return match(trampolines, code);
}

const ju_ffi_code *ju_ffi_match_stub(const void *code) {
    return match(stubs, code);
}
