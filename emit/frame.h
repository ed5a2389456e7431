/* Writing CIEs and FDEs. */
#ifndef JU_EMIT_FRAME_H
#define JU_EMIT_FRAME_H

#include "arch/cpu.h"
#include "base/writer.h"
#include "jitunwind/decode.h"

/* Here a ju_fde is what to write: its programs, in its section's bytes, must not depend on where
 * they are. Its encodings, version and record extents are ignored. The personality and the LSDA are
 * written as absolute words. Records are padded to a word. Both calls return where in `out` the
 * record's program is. */

/* `address_encoding` is for the CIE's FDEs: DW_EH_PE_absptr, or DW_EH_PE_pcrel | DW_EH_PE_sdata4.
 */
size_t ju_put_cie(ju_writer *out, const ju_fde *frame, unsigned address_encoding);

/* `cie_offset` is where its CIE is in `out`. `out_address` is where `out` will start, and matters
 * only to the pc-relative encoding. */
size_t ju_put_fde(ju_writer *out, const ju_fde *frame, size_t cie_offset, unsigned address_encoding,
                  uint64_t out_address);

/* Where ju_put_fde's fields are in its record. */
enum { JU_FDE_CIE_POINTER = 4, JU_FDE_START = 8 };

/* Appends the programs of a decoded FDE to `bytes` without their padding and absolute locations,
 * and makes `*frame` refer to them, until `bytes` next grows. It fails if they do not decode. A
 * failed allocation only sets `bytes->failed`. */
ju_status ju_detach_programs(ju_writer *bytes, ju_fde *frame, ju_decode_error *error);

#endif
