/* The name of a pc: that of a registered function, or else a symbol of the module that holds it. */
#include "jitunwind/symbol.h"

#include "arch/cpu.h"
#include "jitinfo/lookup.h"
#include "symbol/native.h"

JU_INLINE bool name_one_pc(ju_pc pc, ju_symbol *symbol, char *name, size_t size,
                           ju_held_names *held) {
    *symbol = (ju_symbol){0};
    *name = '\0';
    uintptr_t address = (uintptr_t)ju_instruction_of(pc.address, pc.is_return);
    ju_function function;
    if (ju_find_function(address, &function) && ju_copy_name(&function, name, size) == JU_OK) {
        symbol->function = function.id;
        symbol->offset = function.offset + (pc.address - address);
        return true;
    }
    return ju_name_native_code(&(ju_name_request){pc.address, address, symbol, name, size}, held);
}

ju_status ju_symbolize(ju_pc pc, ju_symbol *symbol, char *name, size_t size) {
    if (!size) {
        *symbol = (ju_symbol){0};
        return JU_ERR_ARGUMENT;
    }
    ju_held_names held;
    held.count = 0;
    bool is_found = name_one_pc(pc, symbol, name, size, &held);
    if (held.count)
        ju_release_held_names(&held);
    return is_found ? JU_OK : JU_NOT_FOUND;
}

ju_status ju_symbolize_many(const ju_pc *pcs, size_t count, ju_symbol *symbols, char *names,
                            size_t name_size) {
    if (!name_size)
        return JU_ERR_ARGUMENT;
    ju_held_names held;
    held.count = 0;
    for (size_t i = 0; i < count; i++)
        name_one_pc(pcs[i], &symbols[i], names + i * name_size, name_size, &held);
    ju_release_held_names(&held);
    return JU_OK;
}
