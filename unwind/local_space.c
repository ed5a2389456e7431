/* This process as an address space: its memory, its registered functions and its modules. */
#include "arch/host.h"
#include "elf/module.h"
#include "jitinfo/lookup.h"
#include "os/code_pages.h"
#include "os/probe.h"
#include "unwind/space.h"

#include <errno.h>

static ju_status read_own_memory(ju_space *space, uint64_t address, void *buffer, size_t size) {
    (void)space;
    if (address > UINTPTR_MAX - size || ju_readable_size((uintptr_t)address, size) != size)
        return JU_ERR_UNREADABLE;
    ju_copy_probed(buffer, (uintptr_t)address, size);
    return JU_OK;
}

/* The walker writes only where it has read a saved register from. */
static ju_status write_own_memory(ju_space *space, uint64_t address, const void *bytes,
                                  size_t size) {
    (void)space;
    memcpy(ju_pointer(address), bytes, size);
    return JU_OK;
}

static JU_UNCHECKED_READS ju_status describe_registered_code(uintptr_t address, ju_code *code) {
    const ju_record *record = code->function.internal;
    code->record = record;
    code->identity = code->function.id;
    code->detail = ju_peek_detail(record, code->identity, &code->head);
    code->has_no_rules = JU_LOAD(record->flags) & JU_RECORD_NO_RULES;
    ju_status status = ju_decode_record(record, code->identity, &code->fde);
    bool gone = status == JU_ERR_STALE || (!status && address - code->fde.start >= code->fde.size);
    return gone ? JU_ERR_NO_UNWIND_INFO : status;
}

static ju_status find_own_code(ju_space *space, uint64_t address, ju_code *code) {
    (void)space;
    /* Decoding costs far more than a descent, and a first walk is spared the shortcuts' pages. */
    if (ju_table_find((uintptr_t)address, &code->function))
        return describe_registered_code((uintptr_t)address, code);
    code->function = (ju_function){0};
    ju_module module;
    ju_status status = ju_find_module((uintptr_t)address, &module);
    if (status)
        return status == JU_NOT_FOUND ? JU_ERR_NO_UNWIND_INFO : status;
    uint64_t identity = module.is_permanent ? 0 : ju_module_identity(&module);
    code->identity = identity ? identity | JU_MODULE_IDENTITY : 0;
    code->record = module.is_permanent || identity ? &ju_no_record : NULL;
    return ju_find_module_fde(&module, (uintptr_t)address, &code->fde);
}

/* Only the kernel knows about other JITs' code, and asking it is slow. So the mappings that it has
 * named are remembered, each in one word: its first page, and how many follow. One that has since
 * gone can at worst make a guess less sure. */
static bool is_in_anonymous_code(uintptr_t address) {
    enum { COUNT_BITS = 20, PAGE_BITS = 12 };
    static _Atomic uint64_t remembered[16];
    static atomic_uint next;
    uint64_t page = address >> PAGE_BITS;
    for (size_t i = 0; i < JU_COUNT(remembered); i++) {
        uint64_t entry = JU_LOAD(remembered[i]);
        if (page - (entry >> COUNT_BITS) < entry % (1 << COUNT_BITS))
            return true;
    }
    ju_code_mapping mapping;
    int saved_errno = errno;
    bool is_code = ju_find_code_mapping_now(address, &mapping);
    errno = saved_errno;
    uint64_t count = is_code ? (mapping.end - mapping.start) >> PAGE_BITS : 0;
    if (count && count < 1 << COUNT_BITS)
        JU_STORE(remembered[atomic_fetch_add(&next, 1) % JU_COUNT(remembered)],
                 (uint64_t)mapping.start >> PAGE_BITS << COUNT_BITS | count);
    return is_code;
}

static bool is_own_code(ju_space *space, uint64_t address) {
    (void)space;
    ju_function function;
    ju_module_place place;
    if (address > UINTPTR_MAX)
        return false;
    if (ju_find_function((uintptr_t)address, &function))
        return true;
    /* A stale address may be in a library that is being unloaded, so its headers are not read. */
    if (ju_place_module((uintptr_t)address, &place) && place.permanent)
        return ju_module_executes(place.permanent, (uintptr_t)address);
    return is_in_anonymous_code((uintptr_t)address);
}

ju_space ju_local_space = {.cpu = &JU_HOST_CPU,
                           .cache = &ju_local_cache,
                           .read = read_own_memory,
                           .write = write_own_memory,
                           .find_code = find_own_code,
                           .is_executable = is_own_code};
