/* binutils reads what the emitter writes, for every CPU, as we do. */
#include "tests/dwarf/readelf.h"
#include "tests/emit/encoded.h"
#include "tests/emit/random_rules.h"

#include <gelf.h>
#include <stdlib.h>
#include <unistd.h>

static Elf_Scn *add_section(Elf *elf, GElf_Word name, GElf_Word type, const void *bytes,
                            size_t size) {
    Elf_Scn *section = elf_newscn(elf);
    Elf_Data *data = elf_newdata(section);
    data->d_buf = (void *)bytes;
    data->d_size = size;
    data->d_align = 1;
    assert_true(gelf_update_shdr(section, &(GElf_Shdr){.sh_name = name, .sh_type = type}));
    return section;
}

static void write_elf(int descriptor, const ju_cpu *cpu, const ju_section *eh_frame) {
    static const char names[] = "\0.eh_frame\0.shstrtab";
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(descriptor, ELF_C_WRITE, NULL);
    assert_non_null(gelf_newehdr(elf, cpu->word_size == 8 ? ELFCLASS64 : ELFCLASS32));
    add_section(elf, 1, SHT_PROGBITS, eh_frame->bytes, eh_frame->size);
    GElf_Ehdr header;
    gelf_getehdr(elf, &header);
    header.e_ident[EI_DATA] = ELFDATA2LSB;
    header.e_type = ET_EXEC;
    header.e_machine = cpu->elf_machine;
    header.e_shstrndx =
        (GElf_Half)elf_ndxscn(add_section(elf, 11, SHT_STRTAB, names, sizeof names));
    assert_true(gelf_update_ehdr(elf, &header));
    assert_true(elf_update(elf, ELF_C_WRITE) > 0);
    elf_end(elf);
}

static void readelf_agrees_on_random_functions(void **state) {
    (void)state;
    gen_random random = {3};
    for (ju_arch arch = JU_ARCH_X86_64; arch <= JU_ARCH_RISCV64; arch++) {
        const ju_cpu *cpu = ju_cpu_of(arch);
        ju_register_set registers = cpu->callee_saved;
        ju_set_add(&registers, cpu->return_column);
        ju_set_add(&registers, cpu->sp);
        begin_section(arch);
        for (uint64_t function = 0; function < 200; function++) {
            static described_rules rules;
            describe_random_rules(builder, cpu, &registers, &random, &rules);
            if (function % 3 == 0)
                ju_set_personality(builder, 0x7000, function % 2 * 0x8000);
            if (function % 5 == 0)
                ju_set_signal_frame(builder);
            encode_at(CODE, rules.size);
        }
        char path[] = "emitted-XXXXXX";
        int descriptor = mkstemp(path);
        ju_section section = ju_encoder_section(encoder);
        write_elf(descriptor, cpu, &section);
        close(descriptor);
        assert_true(check_rows_with_readelf(path, &section) > 1000);
        unlink(path);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(readelf_agrees_on_random_functions)};
    return cmocka_run_group_tests(tests, NULL, end_section);
}
