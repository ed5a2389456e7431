/* A JIT that gives its tables to the system unwinder. It uses jitunwind only to encode them. */
#include "tests/accel/cases.h"
#include "tests/support/gen.h"

#include <cstdlib>
#include <cstring>

extern "C" void __register_frame(void *table);
extern "C" void __register_frame_info_bases(const void *table, void *object, void *text,
                                            void *data);

void through_generated_code(Rules rules, body_function *body) {
    static gen_arena arena = gen_arena_new(1 << 16, 0);
    enum { OBJECT_SIZE = 128 };
    gen *g = gen_new(JU_ARCH_HOST);
    gen_write_caller(g, gen_frame{32, true, GEN_ALL, 0, GEN_UNSIGNED});
    gen_function function = gen_place(g, &arena);
    ju_encoder *encoder = ju_encoder_new();
    if (ju_encode(encoder, g->builder, reinterpret_cast<uintptr_t>(function.code), function.size))
        abort();
    ju_section section = ju_encoder_section(encoder);
    void *table = memcpy(gen_arena_take(&arena, section.size), section.bytes, section.size);
    ju_encoder_free(encoder);
    gen_free(g);
    if (rules == Rules::registered)
        __register_frame(table);
    else if (rules == Rules::libgcc_only) /* The accelerator does not define this variant. */
        __register_frame_info_bases(table, gen_arena_take(&arena, OBJECT_SIZE), nullptr, nullptr);
    gen_run(function, reinterpret_cast<uintptr_t>(body), 0, 0);
    puts("the generated code returned");
}
