/* The name of a pc: that of a registered function, or else a symbol of the module that holds it. */
#include "jitunwind/symbol.h"

#include "arch/cpu.h"
#include "jitinfo/lookup.h"
#include "symbol/native.h"

ju_status ju_symbolize(ju_pc pc, ju_symbol *symbol, char *name, size_t size) {
    *symbol = (ju_symbol){0};
    if (!size)
        return JU_ERR_ARGUMENT;
    *name = '\0';
    uintptr_t address = (uintptr_t)ju_instruction_of(pc.address, pc.is_return);
    ju_function function;
    if (ju_find_function(address, &function) && ju_copy_name(&function, name, size) == JU_OK) {
        symbol->function = function.id;
        symbol->offset = function.offset + (pc.address - address);
        return JU_OK;
    }
    return ju_name_native_code(pc.address, address, symbol, name, size) ? JU_OK : JU_NOT_FOUND;
}
