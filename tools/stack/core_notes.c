/* Parses a core file's program headers and notes. Linux lays its notes out by the word size alone
 * on all of our CPUs. */
#include "tools/stack/core_notes.h"

#include "base/reader.h"
#include "remote/process.h"

enum { LARGEST_NOTE = 1 << 28, MOST_SEGMENTS = 1 << 22, MOST_NOTE_SEGMENTS = 16 };

static uint64_t number_at(ju_reader note, size_t offset, size_t size) {
    ju_seek(&note, offset);
    return ju_read_uint(&note, size);
}

static void take_thread(core_notes *notes, ju_reader note, uint64_t position) {
    enum { SIGNAL = 12 };
    size_t word = notes->cpu->word_size;
    size_t ids = 16 + 2 * word;
    size_t registers = ids + 16 + 8 * word;
    if (note.end < registers + word ||
        JU_ITEM_COUNT(notes->threads, core_thread) == JU_MAX_REMOTE_THREADS)
        return;
    if (!notes->threads.size)
        notes->signal = (int)number_at(note, SIGNAL, 2);
    core_thread thread = {(int32_t)number_at(note, ids, 4),
                          {position + registers, note.end - registers - word}};
    ju_put_bytes(&notes->threads, &thread, sizeof thread);
}

static void take_process(core_notes *notes, ju_reader note, uint64_t position) {
    (void)position;
    size_t word = notes->cpu->word_size;
    notes->user = (uint32_t)number_at(note, 2 * word, word / 2);
    notes->pid = (int32_t)number_at(note, 3 * word, 4);
}

static void take_signature_mask(core_notes *notes, ju_reader note, uint64_t position) {
    (void)position;
    notes->signature_mask = number_at(note, 8, 8); /* The mask for data comes first. */
}

static void take_auxiliary_vector(core_notes *notes, ju_reader note, uint64_t position) {
    (void)position;
    for (uint64_t type; (type = ju_read_uint(&note, notes->cpu->word_size));) {
        uint64_t value = ju_read_uint(&note, notes->cpu->word_size);
        if (type == AT_ENTRY)
            notes->entry_point = value;
        else if (type == AT_EXECFN)
            notes->program_name = value;
        else if (type == AT_SYSINFO_EHDR)
            notes->vdso = value;
    }
}

/* The note has a count and a page size, then three words for each mapping, then their paths. */
static void take_files(core_notes *notes, ju_reader note, uint64_t position) {
    (void)position;
    size_t word = notes->cpu->word_size;
    uint64_t count = ju_read_uint(&note, word);
    uint64_t page_size = ju_read_uint(&note, word);
    ju_writer *text = &notes->files.text;
    if (text->size || count > (note.end - note.at) / (3 * word))
        return;
    size_t paths = note.at + (size_t)count * 3 * word;
    ju_put_bytes(text, note.bytes + paths, note.end - paths);
    ju_put_u8(text, 0);
    for (size_t at = 0; count-- && at < text->size;) {
        ju_mapping mapping = {.path = JU_ITEMS(*text, char) + at, .is_readable = true};
        mapping.start = ju_read_uint(&note, word);
        mapping.end = ju_read_uint(&note, word);
        mapping.offset = ju_read_uint(&note, word) * page_size;
        /* gcore has no segment at all for code that is unchanged. */
        const address_range *segment = ranges_find(&notes->segments, mapping.start);
        mapping.is_executable = !segment || segment->value & PF_X;
        ju_put_bytes(&notes->files.mappings, &mapping, sizeof mapping);
        at += strlen(mapping.path) + 1;
    }
}

static void read_notes(const ju_elf_source *file, ju_elf_range segment, core_notes *notes) {
    static const struct {
        const char *owner;
        uint32_t type;
        void (*take)(core_notes *notes, ju_reader note, uint64_t position);
    } kinds[] = {{"CORE", NT_PRSTATUS, take_thread},
                 {"CORE", NT_PRPSINFO, take_process},
                 {"CORE", NT_AUXV, take_auxiliary_vector},
                 {"CORE", NT_FILE, take_files},
                 {"LINUX", NT_ARM_PAC_MASK, take_signature_mask}};
    if (segment.position >= file->size)
        return;
    uint64_t size = file->size - segment.position;
    size = segment.size < size ? segment.size : size;
    size = LARGEST_NOTE < size ? LARGEST_NOTE : size;
    ju_writer copy = {0};
    ju_elf_source source = {.bytes = ju_put_space(&copy, (size_t)size), .size = size};
    bool is_read = ju_elf_read(file, segment.position, copy.bytes, copy.size);
    for (size_t i = 0; is_read && i < JU_COUNT(kinds); i++) {
        ju_elf_range rest = {0, size};
        ju_elf_range value;
        while (ju_elf_next_note(&source, &rest, 4, kinds[i].owner, kinds[i].type, &value))
            kinds[i].take(notes, ju_reader_of(copy.bytes + value.position, 0, (size_t)value.size),
                          segment.position + value.position);
    }
    ju_writer_free(&copy);
}

/* A count that does not fit the file header is in the first section header. */
static size_t count_segments(ju_elf *elf) {
    Elf64_Shdr first;
    if (elf->header.e_phnum == PN_XNUM && ju_elf_open_sections(elf) &&
        ju_elf_section(elf, 0, &first))
        return first.sh_info;
    return elf->header.e_phnum;
}

const char *core_notes_read(const ju_elf_source *file, core_notes *notes) {
    *notes = (core_notes){0};
    ju_elf elf;
    if (ju_elf_open(&elf, file) || elf.header.e_type != ET_CORE)
        return "this is not a core file; if it is compressed, unpack it first";
    if (!(notes->cpu = ju_cpu_of_elf(&elf)))
        return "this core file is for a CPU that is not supported";
    size_t count = count_segments(&elf);
    if (count > MOST_SEGMENTS)
        return "this core file has more than 4,194,304 segments";
    ju_elf_range note_segments[MOST_NOTE_SEGMENTS];
    size_t note_count = 0;
    Elf64_Phdr segment;
    for (; count-- && ju_elf_segment(&elf, 0, &segment);
         elf.header.e_phoff += elf.header.e_phentsize) {
        notes->is_truncated |=
            segment.p_filesz && !ju_elf_holds(file, segment.p_offset, segment.p_filesz);
        if (segment.p_type == PT_LOAD) {
            ranges_add(&notes->contents, segment.p_vaddr, segment.p_filesz, segment.p_offset);
            ranges_add(&notes->segments, segment.p_vaddr, segment.p_memsz, segment.p_flags);
        } else if (segment.p_type == PT_NOTE && note_count < MOST_NOTE_SEGMENTS) {
            note_segments[note_count++] = (ju_elf_range){segment.p_offset, segment.p_filesz};
        }
    }
    for (size_t i = 0; i < note_count; i++)
        read_notes(file, note_segments[i], notes);
    if (notes->threads.size)
        return NULL;
    return notes->is_truncated ? "this core file is cut short before its threads"
                               : "this core file has no threads";
}

void core_notes_free(core_notes *notes) {
    ju_writer_free(&notes->threads);
    ju_free_memory_map(&notes->files);
    ranges_free(&notes->contents);
    ranges_free(&notes->segments);
}
