/* What a library needs in order to fill a builder on its caller's behalf. */
#include "emit/builder.h"

ju_arch ju_builder_arch(const ju_builder *builder) {
    return builder ? builder->cpu->arch : ju_host_arch();
}

ju_status ju_builder_fail(ju_builder *builder, ju_status status, const char *message) {
    if (ju_builder_ok(builder) && status != JU_OK)
        JU_REFUSE(builder, status, "%s", message ? message : "");
    return ju_builder_status(builder);
}
