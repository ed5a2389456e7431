/* An image is laid out as a 64-bit ELF core file, whatever its CPU, with one more segment. */
#ifndef JU_TESTS_TOOLS_IMAGE_H
#define JU_TESTS_TOOLS_IMAGE_H

#include <jitunwind/walk.h>

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>

#define IMAGE_THREAD PT_LOOS

typedef struct image_thread {
    uint64_t arch;
    ju_registers registers; /* at a return address */
} image_thread;

/* Everything that a cursor knows, to compare a walk from inside with one from outside. */
static inline void print_walk(ju_cursor *cursor) {
    ju_status status;
    do {
        ju_frame frame;
        ju_procedure procedure = {0};
        uint64_t value = 0;
        ju_get_frame(cursor, &frame);
        ju_get_procedure(cursor, &procedure);
        ju_get_value(cursor, JU_VALUE_THIS, &value, NULL);
        printf("frame kind=%d tag=%d pc=%" PRIx64 " cfa=%" PRIx64 " id=%" PRIx64 " start=%" PRIx64
               " personality=%" PRIx64 " lsda=%" PRIx64 " this=%" PRIx64,
               (int)frame.kind, frame.transition_tag, frame.pc, frame.cfa, frame.function,
               procedure.start, procedure.personality, procedure.lsda, value);
        for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++)
            if (ju_get_register(cursor, reg, &value) == JU_OK)
                printf(" %u=%" PRIx64, reg, value);
        printf("\n");
    } while ((status = ju_step(cursor)) == JU_OK);
    printf("end %d\n", (int)status);
}

#endif
