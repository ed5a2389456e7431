/* From an address in the target to a local copy of its FDE. */
#include "base/error.h"
#include "elf/fde_search.h"
#include "remote/remote.h"

#include <inttypes.h>

static ju_status undecodable(const ju_decode_error *error, uint64_t address) {
    return ju_fail(error->status, "the target's unwind data at %#" PRIx64 " is bad: %s", address,
                   error->reason);
}

/* A CIE or FDE. */
typedef struct remote_cfi_record {
    uint64_t size; /* 0 for a terminator */
    size_t id_offset;
    uint64_t id;
} remote_cfi_record;

static remote_cfi_record measure_cfi_record(ju_remote *remote, uint64_t address,
                                            ju_status *status) {
    size_t id_offset = 4;
    uint64_t length = ju_remote_uint(remote, address, 4, status);
    if (length == UINT32_MAX) {
        length = ju_remote_uint(remote, address + id_offset, 8, status);
        id_offset += 8;
    }
    if (length < 4 || length > UINT64_MAX - id_offset)
        return (remote_cfi_record){0};
    return (remote_cfi_record){id_offset + length, id_offset,
                               ju_remote_uint(remote, address + id_offset, 4, status)};
}

/* An FDE and its CIE may be far apart in the target, and are copied side by side. */
static ju_status copy_remote_fde(ju_remote *remote, uint64_t address, ju_fde *fde) {
    ju_status status = JU_OK;
    remote_cfi_record own = measure_cfi_record(remote, address, &status);
    uint64_t cie_address = (address + own.id_offset - own.id) & ju_word_mask(remote->space.cpu);
    remote_cfi_record cie = measure_cfi_record(remote, cie_address, &status);
    if (status)
        return status;
    if (!own.id || !cie.size || cie.id)
        return ju_fail(JU_ERR_MALFORMED, "the target has no FDE at %#" PRIx64, address);
    ju_writer *copy = &remote->frame;
    ju_writer_clear(copy);
    if ((status = ju_remote_append(remote, cie_address, cie.size, copy)) ||
        (status = ju_remote_append(remote, address, own.size, copy)))
        return status;
    size_t offset = (size_t)cie.size;
    ju_patch_uint(copy, offset + own.id_offset, offset + own.id_offset, 4);

    /* Each one's pc-relative values come out right only when it is at its true address. */
    ju_section section = {.bytes = copy->bytes,
                          .size = copy->size,
                          .address = address - offset,
                          .arch = remote->space.cpu->arch};
    ju_decode_error error;
    if (ju_decode_fde(&section, offset, fde, &error))
        return undecodable(&error, address);
    ju_fde from_cie;
    section.address = cie_address;
    if (fde->cie.personality.value) {
        /* Only the CIE's part matters, which is decoded first. */
        from_cie.cie.personality = fde->cie.personality;
        ju_decode_fde(&section, offset, &from_cie, NULL);
        fde->cie.personality = from_cie.cie.personality;
    }
    return JU_OK;
}

static ju_status read_remote_fde(void *remote, uint64_t eh_frame, uint64_t *position,
                                 bool is_scanning, ju_fde *fde) {
    uint64_t found = *position;
    for (remote_cfi_record record = {0}; is_scanning && !record.id; *position += record.size) {
        ju_status status = JU_OK;
        found = *position;
        record = measure_cfi_record(remote, found, &status);
        if (status || !record.size || record.size > JU_MAX_REMOTE_COPY ||
            found - eh_frame > JU_MAX_REMOTE_COPY)
            return status ? status : JU_END;
    }
    return copy_remote_fde(remote, found, fde);
}

static ju_status find_remote_module_fde(ju_remote *remote, ju_remote_module *module,
                                        uint64_t address, ju_fde *fde) {
    ju_status status;
    if (!module->hdr.size || !remote->space.cache) {
        ju_writer_clear(&module->hdr);
        if ((status =
                 ju_remote_append(remote, module->hdr_address, module->hdr_size, &module->hdr))) {
            ju_writer_clear(&module->hdr);
            return status;
        }
    }
    ju_section section = {.bytes = module->hdr.bytes,
                          .size = module->hdr.size,
                          .address = module->hdr_address,
                          .arch = remote->space.cpu->arch};
    ju_eh_frame_hdr hdr;
    ju_decode_error error;
    if (ju_decode_eh_frame_hdr(&section, &hdr, &error))
        return undecodable(&error, module->hdr_address);
    return ju_search_for_fde(&hdr, address, read_remote_fde, remote, fde);
}

/* Only native rules may be cached. Those of a JIT function are never cached, since nothing would
 * tell us that it had been removed or moved. */
ju_status ju_find_remote_code(ju_space *space, uint64_t address, ju_code *code) {
    ju_remote *remote = (ju_remote *)space;
    ju_remote_function function;
    ju_status status = ju_search_roots(remote, address, &function);
    if (status == JU_OK) {
        uint64_t fde;
        if ((status = ju_describe_remote_function(remote, &function, code, &fde)) ||
            (status = copy_remote_fde(remote, fde, &code->fde)))
            return status;
        code->fde.start = function.start;
        code->fde.size = function.size;
        return JU_OK;
    }
    /* A table that cannot be read is the answer only where no module has one. */
    ju_remote_module *module = ju_remote_module_at(remote, address);
    ju_status native = module && module->hdr_size
                           ? find_remote_module_fde(remote, module, address, &code->fde)
                           : JU_NOT_FOUND;
    if (native == JU_OK)
        code->record = &ju_no_record;
    else if (remote->find_rules &&
             remote->find_rules(remote->finder_context, address, &code->fde) == JU_OK)
        return JU_OK;
    if (native != JU_NOT_FOUND)
        return native;
    return status != JU_NOT_FOUND ? status
                                  : ju_fail(JU_ERR_NO_UNWIND_INFO,
                                            "no rules cover %#" PRIx64 " in the target", address);
}

typedef struct prologue_search {
    const ju_cpu *cpu;
    bool has_row;
    ju_row last;
    uint64_t end;
} prologue_search;

static bool row_saves(const ju_row *row, ju_reg reg) {
    return row->kind[reg] > JU_RULE_SAME_VALUE;
}

/* The prologue lasts while rows only add to the frame. */
static bool follow_prologue(void *context, const ju_row *row) {
    prologue_search *search = context;
    const ju_row *last = search->has_row ? &search->last : row;
    bool same_base = row->cfa_kind == last->cfa_kind &&
                     (row->cfa_kind != JU_RULE_REGISTER || row->cfa_register == last->cfa_register);
    bool by_offset = same_base && row->cfa_kind == JU_RULE_REGISTER;
    bool back_to_sp =
        !same_base && row->cfa_kind == JU_RULE_REGISTER && row->cfa_register == search->cpu->sp;
    if (row->args_size || back_to_sp || (by_offset && row->cfa_offset < last->cfa_offset))
        return false;
    bool grows = !same_base || (by_offset && row->cfa_offset > last->cfa_offset);
    for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++) {
        if (row_saves(last, reg) && !row_saves(row, reg))
            return false;
        grows |= row_saves(row, reg) && row->kind[reg] != last->kind[reg];
    }
    if (grows)
        search->end = row->start;
    search->last = *row;
    search->has_row = true;
    return true;
}

ju_status ju_remote_prologue_end(ju_remote *remote, uint64_t address, uint64_t *end) {
    ju_begin_visit(remote);
    ju_code code = {0};
    ju_status status = ju_find_remote_code(&remote->space, address, &code);
    if (status)
        return status;
    prologue_search search = {.cpu = remote->space.cpu, .end = code.fde.start};
    ju_decode_error error;
    if (ju_each_row(&code.fde, follow_prologue, &search, &error))
        return undecodable(&error, address);
    *end = search.end;
    return JU_OK;
}
