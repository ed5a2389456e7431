/* A program cannot single-step itself here. So every instruction is replaced by an undefined one,
 * and put back when it is reached. */
#include "tests/adapters/step.h"

#include "jitunwind/decode.h"

#include <dlfcn.h>
#include <ffi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

typedef struct patch {
    uint32_t *code;
    uint32_t *original;
    size_t count;
} patch;

static patch trampoline, library;
static void (*visitor)(void *ucontext);

static patch blank_out(uint32_t *code, size_t count) {
    uintptr_t page = (uintptr_t)code & -(uintptr_t)getpagesize();
    uint32_t *original = count ? calloc(count, sizeof *code) : NULL;
    if (!original || mprotect((void *)page, (uintptr_t)(code + count) - page,
                              PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        abort();
    memcpy(original, code, count * sizeof *code);
    memset(code, 0, count * sizeof *code);
    __builtin___clear_cache((char *)code, (char *)(code + count));
    return (patch){code, original, count};
}

static void put_back(const patch *from, size_t first, size_t count) {
    memcpy(from->code + first, from->original + first, count * sizeof *from->code);
    __builtin___clear_cache((char *)(from->code + first), (char *)(from->code + first + count));
}

/* From the first FDE to the last, which takes in the stubs between them. */
static patch blank_out_libffi(void) {
    struct dl_find_object found;
    ju_eh_frame_hdr hdr;
    if (_dl_find_object((void *)ffi_call, &found) != 0)
        abort();
    uintptr_t at = (uintptr_t)found.dlfo_eh_frame, end = (uintptr_t)found.dlfo_map_end;
    if (ju_decode_eh_frame_hdr(&(ju_section){.bytes = (void *)at, .size = end - at, .address = at},
                               &hdr, NULL))
        abort();
    at = hdr.eh_frame_address;
    ju_section eh_frame = {.bytes = (void *)at, .size = end - at, .address = at};
    uint64_t low = UINT64_MAX, high = 0;
    ju_fde fde;
    for (size_t offset = 0; ju_next_fde(&eh_frame, &offset, &fde, NULL) == JU_OK;) {
        low = fde.start < low ? fde.start : low;
        high = fde.start + fde.size > high ? fde.start + fde.size : high;
    }
    return blank_out((uint32_t *)low, (high - low) / 4);
}

static void on_undefined(int number, siginfo_t *info, void *ucontext) {
    (void)number;
    const uint32_t *pc = info->si_addr;
    const patch *in = (size_t)(pc - trampoline.code) < trampoline.count ? &trampoline : &library;
    if ((size_t)(pc - in->code) >= in->count)
        abort();
    put_back(in, (size_t)(pc - in->code), 1);
    visitor(ucontext);
}

void step_start(void *code, void (*visit)(void *ucontext)) {
    enum { BRANCH_TO_REGISTER = 0xd61f };
    size_t count = 1;
    while (((uint32_t *)code)[count - 1] >> 16 != BRANCH_TO_REGISTER)
        count++;
    visitor = visit;
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = on_undefined, .sa_flags = SA_SIGINFO},
              NULL);
    trampoline = blank_out(code, count);
    library = blank_out_libffi();
}

void step_stop(void) {
    put_back(&trampoline, 0, trampoline.count);
    put_back(&library, 0, library.count);
    free(trampoline.original);
    free(library.original);
}
