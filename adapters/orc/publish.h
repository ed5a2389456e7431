/* Registering the functions of a linked object. */
#ifndef JU_ADAPTERS_ORC_PUBLISH_H
#define JU_ADAPTERS_ORC_PUBLISH_H

#include "adapters/orc/object.h"
#include "jitunwind/import.h"

/* Returns NULL, or the cause of its failure, valid until this thread's next failure. */
const char *ju_orc_publish(const ju_orc_object *object, ju_handle *handle);

void ju_orc_import_named(ju_batch *batch, const ju_fde *fde, const char *name);

#endif
