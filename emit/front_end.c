/* What a library needs in order to fill a builder on its caller's behalf. */
#include "emit/builder.h"

ju_arch ju_builder_arch(const ju_builder *builder) {
    return builder ? builder->cpu->arch : ju_host_arch();
}

ju_status ju_builder_fail(ju_builder *builder, ju_status status, const char *message) {
    if (ju_builder_ok(builder) && status != JU_OK) {
        /* The message may be the thread's own, which ju_fail would overwrite as it reads it. */
        size_t length = message ? strnlen(message, sizeof builder->message - 1) : 0;
        memcpy(builder->message, message ? message : "", length);
        builder->message[length] = 0;
        builder->function.status = status;
    }
    return ju_builder_status(builder);
}
