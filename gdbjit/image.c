/* Builds an in-memory ELF file for a run of functions, and erases functions from it in place. The
 * sections are first written to growing buffers, the draft, and then copied into one allocation. */
#include "gdbjit/image.h"

#include "base/memory.h"
#include "emit/encoder.h"
#include "gdbjit/elf_header.h"
#include "jitinfo/table.h"
#include "os/probe.h"

#include <link.h>

typedef ElfW(Ehdr) image_header;
typedef ElfW(Shdr) image_section;
typedef ElfW(Sym) image_symbol;

/* These are section numbers. The code's sections start at PART_CODE, and have addresses but no
 * contents. */
enum {
    PART_STRINGS = 1,
    PART_SYMBOLS,
    PART_FRAMES,
    PART_ABBREV,
    PART_INFO,
    PART_LINE,
    PART_RANGES,
    PART_CODE
};

static const char *const part_names[PART_CODE + 1] = {
    "",
    [PART_STRINGS] = ".strtab",
    [PART_SYMBOLS] = ".symtab",
    [PART_FRAMES] = ".eh_frame",
    [PART_ABBREV] = ".debug_abbrev",
    [PART_INFO] = ".debug_info",
    [PART_LINE] = ".debug_line",
    [PART_RANGES] = ".debug_ranges",
    [PART_CODE] = ".text",
};

typedef struct image_draft {
    ju_writer parts[PART_CODE];
    uint32_t names[PART_CODE + 1];
    ju_encoder frames; /* becomes parts[PART_FRAMES] */
    ju_debug_info dwarf;
    ju_writer programs;
    ju_writer members;
    ju_writer ranges;
    uint32_t section_count;
    size_t first_in_unit; /* a member's index */
    ju_image_member last;
} image_draft;

/* Debuggers slow down with every section, and lose names where sections overlap. So one spans a gap
 * unless a library could fit there, or a function that is described elsewhere lies there. */
static bool can_share_section(const ju_record *before, uintptr_t start) {
    uintptr_t end = ju_record_end(before);
    return start == end || (start - end < JU_PROBE_PAGE && !ju_table_overlap(end, start - end));
}

/* Starts a range at the next member, and returns its index. assemble_image sets its end. */
static uint32_t open_range(image_draft *draft, size_t offset) {
    uint32_t first = (uint32_t)JU_ITEM_COUNT(draft->members, ju_image_member);
    ju_image_range range = {.first = first, .offset = (uint32_t)offset};
    uint32_t index = (uint32_t)JU_ITEM_COUNT(draft->ranges, ju_image_range);
    ju_put_bytes(&draft->ranges, &range, sizeof range);
    return index;
}

static void draft_symbol(image_draft *draft, const ju_record *record) {
    ju_writer *strings = &draft->parts[PART_STRINGS];
    image_symbol symbol = {.st_name = (uint32_t)strings->size,
                           .st_info = ELF32_ST_INFO(STB_GLOBAL, STT_FUNC),
                           .st_shndx = (uint16_t)(draft->section_count - 1),
                           .st_value = JU_LOAD(record->start),
                           .st_size = JU_LOAD(record->size)};
    ju_put_bytes(&draft->parts[PART_SYMBOLS], &symbol, sizeof symbol);
    ju_put_label(strings, record);
    ju_put_u8(strings, 0);
}

/* Returns the FDE's offset, or 0 if the function has no usable rules. It then gets only a name. */
static uint32_t draft_fde(image_draft *draft, const ju_record *record) {
    ju_fde frame;
    ju_status status = ju_view_frame(record, &draft->programs, &frame);
    draft->frames.bytes.failed |= status == JU_ERR_MEMORY;
    return status ? 0 : (uint32_t)ju_encoder_add(&draft->frames, &frame);
}

/* Ends the open compilation unit, if there is one. Only now is it known where its lines are. */
static void close_draft_unit(image_draft *draft) {
    if (!draft->dwarf.file)
        return;
    uint32_t program = ju_close_unit(&draft->dwarf);
    for (size_t i = draft->first_in_unit; i < JU_ITEM_COUNT(draft->members, ju_image_member); i++)
        JU_ITEMS(draft->members, ju_image_member)[i].dwarf.line += program;
}

static void draft_member(image_draft *draft, const ju_record *record) {
    ju_image_member member = {.record = record,
                              .start = JU_LOAD(record->start),
                              .fde = draft_fde(draft, record),
                              .section = draft->last.section,
                              .unit = draft->last.unit};
    if (!draft->last.record || !can_share_section(draft->last.record, member.start)) {
        close_draft_unit(draft);
        member.section = open_range(draft, draft->section_count++);
    }
    draft_symbol(draft, record);

    const char *file = ju_file_of_unit(record);
    if (file != draft->dwarf.file)
        close_draft_unit(draft);
    if (file && !draft->dwarf.file) {
        draft->first_in_unit = JU_ITEM_COUNT(draft->members, ju_image_member);
        member.unit = open_range(draft, ju_open_unit(&draft->dwarf, file));
    }
    if (file)
        member.dwarf = ju_put_subprogram(&draft->dwarf, record);
    ju_put_bytes(&draft->members, &member, sizeof member);
    draft->last = member;
}

static void draft_image(image_draft *draft, const ju_record *const *records, size_t count) {
    ju_writer *parts = draft->parts;
    draft->dwarf = (ju_debug_info){.abbrev = &parts[PART_ABBREV],
                                   .info = &parts[PART_INFO],
                                   .line = &parts[PART_LINE],
                                   .ranges = &parts[PART_RANGES]};
    draft->section_count = PART_CODE;
    for (size_t part = 0; part <= PART_CODE; part++) {
        draft->names[part] = (uint32_t)parts[PART_STRINGS].size;
        ju_put_string(&parts[PART_STRINGS], part_names[part]);
    }
    ju_put_bytes(&parts[PART_SYMBOLS], &(image_symbol){0}, sizeof(image_symbol));
    for (size_t i = 0; i < count; i++)
        draft_member(draft, records[i]);
    close_draft_unit(draft);
    ju_put_uint(&draft->frames.bytes, 0, 4);
    parts[PART_FRAMES] = draft->frames.bytes;
    draft->frames.bytes = (ju_writer){0};
}

static void free_draft(image_draft *draft) {
    for (size_t part = 0; part < PART_CODE; part++)
        ju_writer_free(&draft->parts[part]);
    ju_encoder_clear(&draft->frames);
    ju_free_debug_info(&draft->dwarf);
    ju_writer_free(&draft->programs);
    ju_writer_free(&draft->members);
    ju_writer_free(&draft->ranges);
}

static image_section *sections_of(const ju_image *image) {
    return (image_section *)(void *)(image->elf + sizeof(image_header));
}

static uint8_t *part_of(const ju_image *image, size_t part) {
    return image->elf + sections_of(image)[part].sh_offset;
}

static image_header make_image_header(uint32_t section_count) {
    image_header header = ju_empty_elf_header();
    header.e_shoff = sizeof header;
    header.e_shnum = (uint16_t)section_count;
    header.e_shstrndx = PART_STRINGS;
    return header;
}

/* Writes the ELF header, the section headers, and then each section's contents, aligned to a word.
 * The addresses of the code's sections are left for fit_ranges. */
static void lay_out_elf(ju_image *image, const image_draft *draft) {
    *(image_header *)(void *)image->elf = make_image_header(draft->section_count);
    image_section *sections = sections_of(image);
    size_t offset = sizeof(image_header) + draft->section_count * sizeof(image_section);
    for (size_t part = 0; part < PART_CODE; part++) {
        const ju_writer *bytes = &draft->parts[part];
        if (!bytes->size)
            continue;
        sections[part] = (image_section){.sh_name = draft->names[part],
                                         .sh_type = SHT_PROGBITS,
                                         .sh_offset = offset,
                                         .sh_size = bytes->size,
                                         .sh_addralign = 1};
        memcpy(image->elf + offset, bytes->bytes, bytes->size);
        offset += ju_align_up(bytes->size, sizeof(uintptr_t));
    }
    sections[PART_STRINGS].sh_type = SHT_STRTAB;
    sections[PART_SYMBOLS].sh_type = SHT_SYMTAB;
    sections[PART_SYMBOLS].sh_link = PART_STRINGS;
    sections[PART_SYMBOLS].sh_info = 1; /* the first global symbol */
    sections[PART_SYMBOLS].sh_entsize = sizeof(image_symbol);
    for (size_t number = PART_CODE; number < draft->section_count; number++)
        sections[number] = (image_section){.sh_name = draft->names[PART_CODE],
                                           .sh_type = SHT_NOBITS,
                                           .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                                           .sh_addralign = 1};
}

typedef struct image_bounds {
    uintptr_t start;
    uintptr_t size;
} image_bounds;

/* Drops erased members from both ends of the range, and returns the addresses that it then spans.
 */
static image_bounds trim_range(const ju_image *image, ju_image_range *range) {
    const ju_image_member *members = image->members;
    while (range->first < range->end && !members[range->first].record)
        range->first++;
    while (range->first < range->end && !members[range->end - 1].record)
        range->end--;
    if (range->first == range->end)
        return (image_bounds){0};
    uintptr_t start = members[range->first].start;
    return (image_bounds){start, ju_record_end(members[range->end - 1].record) - start};
}

static image_section *section_holding(const ju_image *image, const ju_image_member *member) {
    return &sections_of(image)[image->ranges[member->section].offset];
}

/* Fits the image, the section and the compilation unit of `member` to their live members. */
static void fit_ranges(ju_image *image, const ju_image_member *member) {
    image_bounds bounds = trim_range(image, &image->all);
    image->low = bounds.start;
    image->high = bounds.start + bounds.size;

    bounds = trim_range(image, &image->ranges[member->section]);
    section_holding(image, member)->sh_addr = bounds.start;
    section_holding(image, member)->sh_size = bounds.size;

    if (member->dwarf.line_size) {
        ju_image_range *unit = &image->ranges[member->unit];
        bounds = trim_range(image, unit);
        uintptr_t pair[2] = {bounds.start, bounds.start + bounds.size};
        memcpy(part_of(image, PART_RANGES) + unit->offset, pair, sizeof pair);
    }
}

static ju_status assemble_image(const image_draft *draft, ju_image **result) {
    bool failed = draft->members.failed || draft->ranges.failed;
    uint64_t elf_size = sizeof(image_header) + draft->section_count * sizeof(image_section);
    for (size_t part = 0; part < PART_CODE; part++) {
        failed |= draft->parts[part].failed;
        elf_size += ju_align_up(draft->parts[part].size, sizeof(uintptr_t));
    }
    if (elf_size > INT32_MAX)
        return ju_fail(JU_ERR_LIMIT, "an image for debuggers would pass 2 GiB");
    size_t size = sizeof(ju_image) + draft->members.size + (size_t)elf_size + draft->ranges.size;
    ju_image *image = failed ? NULL : ju_allocate_zeroed(size);
    if (!image)
        return ju_fail_memory();

    image->allocated = size;
    image->live = JU_ITEM_COUNT(draft->members, ju_image_member);
    image->all.end = (uint32_t)image->live;
    image->members = memcpy(image + 1, draft->members.bytes, draft->members.size);
    image->elf = (uint8_t *)(image->members + image->live);
    image->ranges = memcpy(image->elf + elf_size, draft->ranges.bytes, draft->ranges.size);
    image->entry = (ju_debug_entry){.elf = image->elf, .size = elf_size};
    lay_out_elf(image, draft);
    for (uint32_t i = 0; i < image->live; i++) {
        const ju_image_member *member = &image->members[i];
        image->ranges[member->section].end = i + 1;
        if (member->dwarf.line_size)
            image->ranges[member->unit].end = i + 1;
        fit_ranges(image, member);
    }
    *result = image;
    return JU_OK;
}

ju_status ju_new_image(const ju_record *const *records, size_t count, ju_image **image) {
    image_draft draft = {0};
    draft_image(&draft, records, count);
    ju_status status = assemble_image(&draft, image);
    free_draft(&draft);
    return status;
}

void ju_free_image(ju_image *image) {
    ju_unlist_entry(&image->entry);
    ju_free(image, image->allocated);
}

void ju_refresh_breakpoints(void) {
    image_header header = ju_empty_elf_header();
    ju_debug_entry entry = {.elf = &header, .size = sizeof header};
    ju_list_entry(&entry);
    ju_unlist_entry(&entry);
}

/* The last member within the image's bounds that starts at or before `address`, or its first. */
static ju_image_member *member_near(const ju_image *image, uintptr_t address) {
    uint32_t low = image->all.first;
    for (uint32_t end = image->all.end; end - low > 1;) {
        uint32_t middle = low + (end - low) / 2;
        *(image->members[middle].start <= address ? &low : &end) = middle;
    }
    return &image->members[low];
}

ju_image_member *ju_image_member_of(const ju_image *image, const ju_record *record) {
    ju_image_member *member = member_near(image, JU_LOAD(record->start));
    return member->record == record ? member : NULL;
}

bool ju_image_covers(const ju_image *image, uintptr_t address) {
    const image_section *section = section_holding(image, member_near(image, address));
    return address - section->sh_addr < section->sh_size;
}

void ju_erase_member(ju_image *image, ju_image_member *member) {
    image_symbol *symbols = (image_symbol *)(void *)part_of(image, PART_SYMBOLS);
    symbols[1 + (member - image->members)] =
        (image_symbol){.st_info = ELF32_ST_INFO(STB_WEAK, STT_NOTYPE)};
    if (member->fde)
        memset(part_of(image, PART_FRAMES) + member->fde + JU_FDE_START, 0, 2 * sizeof(uintptr_t));
    ju_erase_subprogram(part_of(image, PART_INFO), part_of(image, PART_LINE), member->dwarf);
    member->record = NULL;
    image->live--;
    fit_ranges(image, member);
}
