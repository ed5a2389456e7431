/* The inside of a ju_encoder, for those that build a section from frames instead of builders. */
#ifndef JU_EMIT_ENCODER_H
#define JU_EMIT_ENCODER_H

#include "base/map.h"
#include "emit/frame.h"
#include "jitunwind/emit.h"

/* An encoder that is all zeros is valid, and empty. */
struct ju_encoder {
    ju_writer bytes; /* without the terminator */
    ju_map cies;     /* from the hash of a CIE's bytes to its offset + 1 */
    ju_arch arch;
};

/* Appends the FDE, and its CIE unless an identical one is there. Returns the FDE's offset.
 * A failed allocation sets `bytes.failed`. */
size_t ju_encoder_add(ju_encoder *encoder, const ju_fde *frame);

/* Frees what the encoder holds, and leaves it empty. */
void ju_encoder_clear(ju_encoder *encoder);

#endif
