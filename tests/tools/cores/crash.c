/* Traps in the innermost of three generated x86-64 functions. README.md says what it is for. */
#include <jitunwind/jitunwind.h>

#include <string.h>
#include <sys/mman.h>

enum { SPACING = 32, FRAME_SIZE = 24 };

int main(void) {
    static const char *const names[] = {"trapping", "middle", "outer"};
    /* sub rsp, 24; then ud2, or a call of the function before this one. */
    static const uint8_t trap[9] = {0x48, 0x83, 0xec, FRAME_SIZE, 0x0f, 0x0b};
    static const uint8_t call[9] = {0x48, 0x83, 0xec, FRAME_SIZE, 0xe8, 256 - SPACING - 9,
                                    0xff, 0xff, 0xff};
    uint8_t *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < 3; i++) {
        memcpy(code + i * SPACING, i ? call : trap, sizeof call);
        ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
        ju_emit_adjust_stack(builder, 4, -FRAME_SIZE);
        ju_set_source_file(builder, "guest.src");
        ju_add_line(builder, 0, 10 + (uint32_t)i);
        if (ju_register(builder, names[i], code + i * SPACING, SPACING, NULL))
            return 1;
    }
    ((void (*)(void))(uintptr_t)(code + 2 * SPACING))();
    return 0;
}
