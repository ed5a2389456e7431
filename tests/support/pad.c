/* Finally and fault handlers that are jumped to. */
#include "jitunwind/throw.h"
#include "tests/support/gen.h"

_Static_assert(sizeof(ju_pad_state) == GEN_PAD_SLOTS * sizeof(uintptr_t), "a pad's slots");

void gen_end_pad(gen *g, int slot) {
    gen_call1(g, gen_pointer(ju_resume_unwind), gen_slot_address(slot));
}

ju_clause_id gen_add_pad(gen *g, ju_clause_kind kind, size_t try_start, size_t try_end,
                         size_t handler, size_t handler_end, int slot) {
    ju_clause clause = {.kind = (uint8_t)kind,
                        .flags = JU_CLAUSE_PAD,
                        .slot_register = (uint16_t)gen_stack_pointer(g),
                        .slot_offset = gen_slot_offset(g, slot),
                        .try_start = (uint32_t)try_start,
                        .try_end = (uint32_t)try_end,
                        .handler = (uint32_t)handler,
                        .handler_end = (uint32_t)handler_end};
    return ju_add_clause(g->builder, &clause);
}
