/* Call frame instructions in their shortest encodings. Offsets are in bytes, and must divide by the
 * alignment factor wherever the encoding is factored. */
#ifndef JU_EMIT_OPCODES_H
#define JU_EMIT_OPCODES_H

#include "base/writer.h"
#include "jitunwind/decode.h"

/* `delta` is in units of the code alignment. */
void ju_put_advance(ju_writer *program, uint64_t delta);

/* `factored` is the operand in units of the data alignment, or the other register. */
void ju_put_rule(ju_writer *program, ju_reg reg, ju_rule_kind kind, int64_t factored);

/* Either part may be left out, if it does not change. Only a negative offset is factored. */
void ju_put_cfa(ju_writer *program, const ju_reg *reg, const int64_t *offset, int64_t data_align);

/* All but the expression's bytes. `reg` is NULL for the CFA. */
void ju_put_expression_head(ju_writer *program, const ju_reg *reg, ju_rule_kind kind, size_t size);

#endif
