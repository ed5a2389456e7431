/* Frames whose stack pointer has been realigned, as by `and rsp, -32`.
 *
 * What such a frame stores afterwards is at an unknown distance from the CFA, so its rules are
 * DWARF expressions on a base register: sp, or a frame pointer that was set after the realignment.
 * They are written again whenever that base moves. Meanwhile the builder counts the stack's depth
 * and these slots from the "origin", the value that the realignment gave sp.
 *
 * The functions here are the forms that prologue.c's steps take in such a frame. */
#ifndef JU_EMIT_REALIGN_H
#define JU_EMIT_REALIGN_H

#include "emit/builder.h"

/* Stands for the CFA where a register is expected. */
enum { JU_CFA_COLUMN = JU_MAX_REGISTERS };

static inline bool ju_is_realigned(const ju_builder *builder) {
    return JU_UNLIKELY(builder->state.realignment);
}

void ju_realigned_set_depth(ju_builder *builder, int64_t depth);
void ju_realigned_push(ju_builder *builder, ju_reg reg);
void ju_realigned_pop(ju_builder *builder, ju_reg reg);
void ju_realigned_save(ju_builder *builder, ju_reg reg, int64_t sp_offset);
void ju_realigned_restore(ju_builder *builder, ju_reg reg);
void ju_realigned_set_frame_pointer(ju_builder *builder, ju_reg reg, int64_t sp_offset);

/* These two return false, having done nothing, unless a frame pointer was set after the
 * realignment. */
bool ju_realigned_save_in_frame(ju_builder *builder, ju_reg reg, int64_t fp_offset);
bool ju_realigned_leave_frame_pointer(ju_builder *builder, int64_t fp_offset);

/* A register, or JU_CFA_COLUMN, is getting another rule, so its slot must no longer be followed.
 * Like ju_end_realignment, this does nothing in a frame that is not realigned. */
void ju_forget_realigned_slot(ju_builder *builder, ju_reg column);

/* sp is at a known distance from the CFA again. The slots are now below it, so the registers that
 * were saved in them must have been reloaded, and lose their rules. */
void ju_end_realignment(ju_builder *builder);

/* ju_define_cfa for any frame, realigned or not: it also drops what the new rule makes untrue. */
void ju_replace_cfa(ju_builder *builder, ju_reg reg, int64_t offset);

#endif
