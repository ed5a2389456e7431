/* ju_orc_index: adds functions to our table one by one, after LLVM has registered them with the
 * system unwinder. We ask that unwinder where each function's FDE is, and import it. */
#include "jitunwind/orc.h"

#include "adapters/orc/error.h"
#include "jitunwind/import.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct fde_bases {
    void *text;
    void *data;
    void *function;
} fde_bases;

const uint8_t *_Unwind_Find_FDE(void *pc, fde_bases *bases);

typedef struct entry {
    struct entry *next;
    ju_handle handle;
} entry;

struct ju_orc_index {
    _Atomic(entry *) entries;
};

ju_orc_index *ju_orc_index_new(void) {
    return calloc(1, sizeof(ju_orc_index));
}

void ju_orc_index_free(ju_orc_index *index) {
    for (entry *next, *freed = index ? index->entries : NULL; freed; freed = next) {
        next = freed->next;
        ju_deregister(freed->handle);
        free(freed);
    }
    free(index);
}

/* Returns false unless an FDE outside every module starts at `code`. With the accelerator it may be
 * that of one of our own functions, which register_once then finds to be registered already. */
static bool find_foreign_fde(void *code, ju_fde *fde) {
    Dl_info module;
    const uint8_t *record = _Unwind_Find_FDE(code, &(fde_bases){0});
    if (!record || dladdr(code, &module))
        return false;
    struct {
        uint32_t length;
        uint32_t cie_distance;
    } head;
    memcpy(&head, record, sizeof head);
    const uint8_t *cie = record + sizeof head.length - head.cie_distance;
    size_t offset = (size_t)(record - cie);
    ju_section section = {
        .bytes = cie, .size = offset + sizeof head.length + head.length, .address = (uintptr_t)cie};
    return ju_decode_fde(&section, offset, fde, NULL) == JU_OK && fde->start == (uintptr_t)code;
}

static const char *given_name(void *context, uint64_t start, void **user_data) {
    (void)start;
    (void)user_data;
    return context;
}

/* Succeeds without a handle if the function is registered already. Looking for it first would race
 * with another thread that adds it, so we register and then examine the failure. */
static ju_status register_once(const ju_fde *fde, const char *name, ju_handle *handle) {
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    ju_import_fde(batch, fde, &(ju_import_options){.name = given_name, .context = (void *)name});
    ju_status status = ju_register_batch(batch, handle);
    ju_batch_free(batch);

    ju_function known;
    bool is_known = status == JU_ERR_OVERLAP &&
                    ju_lookup(ju_exact_pc((void *)(uintptr_t)fde->start), &known) &&
                    known.start == fde->start && known.size == fde->size;
    return is_known ? JU_OK : status;
}

LLVMErrorRef ju_orc_index_add(ju_orc_index *index, LLVMOrcExecutorAddress address,
                              const char *name) {
    entry *added = index ? calloc(1, sizeof *added) : NULL;
    if (!added)
        return ju_orc_error("out of memory");
    ju_fde fde;
    ju_status status = find_foreign_fde((void *)(uintptr_t)address, &fde)
                           ? register_once(&fde, name, &added->handle)
                           : JU_OK;
    if (!added->handle) {
        free(added);
        return status ? ju_orc_error(ju_error_message()) : NULL;
    }
    added->next = atomic_exchange(&index->entries, added);
    return NULL;
}

LLVMErrorRef ju_orc_index_lookup(ju_orc_index *index, LLVMOrcLLJITRef jit,
                                 LLVMOrcExecutorAddress *address, const char *name) {
    LLVMErrorRef error = LLVMOrcLLJITLookup(jit, address, name);
    return error ? error : ju_orc_index_add(index, *address, name);
}
