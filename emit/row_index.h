/* The rows of a function's finished fragments, searchable by offset.
 *
 * A new fragment starts with the row of an earlier offset. Running the earlier program again for
 * each would be quadratic, so it is run once, when a row is first wanted, and its rows are kept. */
#ifndef JU_EMIT_ROW_INDEX_H
#define JU_EMIT_ROW_INDEX_H

#include "emit/builder.h"

/* The row at `offset`, which is in `fragment`; that is not the last one. The row's `start` and
 * `end`, and the rules that are not in its `specified`, are left unset. False if the builder has
 * been given an error. */
bool ju_find_described_row(ju_builder *builder, ju_fragment *fragment, size_t offset, ju_row *row);

#endif
