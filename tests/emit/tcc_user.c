/* Built by tcc, which has few of gcc's extensions: registers a function and finds it again. */
#include <jitunwind/jitunwind.h>
#include <stdio.h>
#include <string.h>

int main(void) {
    static const char code[16] = {1};
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_emit_adjust_stack(builder, 4, -16);
    ju_function function;
    if (ju_register(builder, "from tcc", code, sizeof code, NULL) ||
        !ju_lookup(ju_exact_pc(code + 5), &function)) {
        puts(ju_error_message());
        return 1;
    }
    ju_builder_free(builder);
    return strcmp(function.name, "from tcc") != 0 || function.offset != 5;
}
