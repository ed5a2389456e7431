/* Indexes a jitdump's records by the code that they describe. Lines and rules belong to the next
 * load in the file, and a later load at the same address takes over. */
#include "tools/stack/jitdump.h"

#include "base/reader.h"
#include "perfjit/jitdump_format.h"

typedef struct record_head {
    uint32_t id;
    uint32_t size;
    uint64_t time;
} record_head;

typedef struct code_load {
    uint32_t pid, thread_id;
    uint64_t mapped_address, address, size, index;
} code_load;

typedef struct code_move {
    uint32_t pid, thread_id;
    uint64_t mapped_address, old_address, address, size, index;
} code_move;

static bool take_load(jitdump *dump, const ju_elf_source *file, ju_elf_range body) {
    code_load load;
    if (body.size < sizeof load || !ju_elf_read(file, body.position, &load, sizeof load))
        return false;
    /* The code itself follows the name, though some writers leave it out. */
    uint64_t rest = body.size - sizeof load;
    rest -= load.size < rest ? load.size : 0;
    dump->next.first_address = load.address;
    dump->next.name =
        (ju_elf_range){body.position + sizeof load, rest < LONGEST_NAME ? rest : LONGEST_NAME};
    ranges_add(&dump->code, load.address, load.size,
               JU_ITEM_COUNT(dump->functions, jitdump_function));
    ju_put_bytes(&dump->functions, &dump->next, sizeof dump->next);
    dump->next = (jitdump_function){0};
    return true;
}

static bool take_move(jitdump *dump, const ju_elf_source *file, ju_elf_range body) {
    code_move move;
    if (body.size < sizeof move || !ju_elf_read(file, body.position, &move, sizeof move))
        return false;
    const address_range *old = ranges_find(&dump->code, move.old_address);
    if (old)
        ranges_add(&dump->code, move.address, move.size, old->value);
    return true;
}

bool is_jitdump(const ju_elf_source *file) {
    uint32_t magic = JITDUMP_MAGIC;
    size_t size = file->size < sizeof magic ? (size_t)file->size : sizeof magic;
    return !size || (ju_elf_read(file, 0, &magic, size) && magic == JITDUMP_MAGIC);
}

static bool take_file_header(jitdump *dump, const ju_elf_source *file) {
    struct {
        uint32_t magic, version, size;
    } header;
    if (!ju_elf_read(file, 0, &header, sizeof header) || header.magic != JITDUMP_MAGIC ||
        header.size < JITDUMP_HEADER_SIZE)
        return false;
    dump->position = header.size;
    return true;
}

bool jitdump_update(jitdump *dump, const ju_elf_source *file) {
    if (!dump->position && !take_file_header(dump, file))
        return file->size < JITDUMP_HEADER_SIZE; /* The writer may not have flushed it yet. */
    record_head head;
    while (ju_elf_read(file, dump->position, &head, sizeof head) &&
           ju_elf_holds(file, dump->position, head.size)) {
        if (!head.size && !head.id)
            return true; /* A writer that maps the file makes it longer ahead of time. */
        if (head.size < sizeof head || dump->record_count == MOST_JITDUMP_RECORDS)
            return false;
        ju_elf_range body = {dump->position + sizeof head, head.size - sizeof head};
        if ((head.id == JIT_CODE_LOAD && !take_load(dump, file, body)) ||
            (head.id == JIT_CODE_MOVE && !take_move(dump, file, body)))
            return false;
        if (head.id == JIT_CODE_DEBUG_INFO)
            dump->next.lines = body;
        else if (head.id == JIT_CODE_UNWINDING_INFO)
            dump->next.rules = body;
        dump->position += head.size;
        dump->record_count++;
    }
    return true;
}

/* The reader is empty if the bytes cannot be had. A terminator follows them. */
static ju_reader read_part(jitdump *dump, const ju_elf_source *file, ju_elf_range part) {
    size_t size = part.size <= LARGEST_JITDUMP_RECORD ? (size_t)part.size : 0;
    ju_writer_clear(&dump->record);
    uint8_t *bytes = ju_put_space(&dump->record, size + 1);
    if (size && !ju_elf_read(file, part.position, bytes, size))
        size = 0;
    bytes[size] = 0;
    return ju_reader_of(bytes, 0, size);
}

/* `address` is from before any move. */
static void find_line(ju_reader reader, uint64_t start, uint64_t address, byte_pool *strings,
                      source_frame *frame) {
    /* LLVM and V8 add this to each address, for the ELF header that old versions of perf put in
     * front of the code. Other writers start their lines within that many bytes of the code's. */
    enum { ELF_HEADER_SIZE = 0x40 };
    ju_skip(&reader, sizeof(uint64_t));
    uint64_t count = ju_read_uint(&reader, 8);
    uint64_t best = 0;
    const char *file = NULL;
    const char *best_file = NULL;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t at = ju_read_uint(&reader, 8);
        uint32_t line = (uint32_t)ju_read_uint(&reader, 4);
        ju_skip(&reader, sizeof(uint32_t));
        const char *name = (const char *)reader.bytes + reader.at;
        if (!ju_skip(&reader, strlen(name) + 1))
            break;
        /* node 20 can write other memory in place of a file's name. The zeros in that put all later
         * entries out of step, which shows in their addresses. */
        if (at - start + INT32_MAX > UINT32_MAX) {
            frame->line = 0;
            return;
        }
        file = strcmp(name, "\xff") != 0 ? name : file; /* That stands for the same file again. */
        if (!i && at >= start + ELF_HEADER_SIZE)
            address += ELF_HEADER_SIZE;
        if (at <= address && at >= best) {
            best = at;
            best_file = file;
            frame->line = line;
        }
    }
    frame->file = pool_keep_text(strings, best_file);
}

bool jitdump_describe(jitdump *dump, const ju_elf_source *file, uint64_t address,
                      byte_pool *strings, code_place *result) {
    const address_range *code = NULL;
    const jitdump_function *function;
    const char *name;
    unsigned passed = 0;
    do {
        if (!(code = ranges_find_older(&dump->code, address, code)) ||
            passed++ > MOST_RECORDS_PASSED)
            return false;
        function = &JU_ITEMS(dump->functions, jitdump_function)[code->value];
        name = (const char *)read_part(dump, file, function->name).bytes;
    } while (is_stand_in_name(name, code->start));
    if (!*name)
        return false;
    result->start = code->start;
    result->size = code->size;
    result->function.name = pool_keep_text(strings, name);
    find_line(read_part(dump, file, function->lines), function->first_address,
              function->first_address + (address - code->start), strings, &result->function);
    return true;
}

bool jitdump_find_rules(jitdump *dump, const ju_elf_source *file, ju_arch arch, uint64_t address,
                        ju_fde *fde) {
    const address_range *code = ranges_find(&dump->code, address);
    if (!code)
        return false;
    ju_reader reader =
        read_part(dump, file, JU_ITEMS(dump->functions, jitdump_function)[code->value].rules);
    uint64_t size = ju_read_uint(&reader, 8);
    uint64_t header_size = ju_read_uint(&reader, 8);
    ju_skip(&reader, sizeof(uint64_t));
    if (header_size >= size || size > reader.end - reader.at)
        return false;
    /* The .eh_frame comes before its header, and is encoded as if it followed the code. */
    ju_section eh_frame = {.bytes = reader.bytes + reader.at,
                           .size = (size_t)(size - header_size),
                           .address = code->start + code->size + -code->size % JITDUMP_ALIGNMENT,
                           .arch = arch};
    frame_table_free(&dump->rules);
    frame_table_of_eh_frame(&dump->rules, &eh_frame);
    return frame_table_find(&dump->rules, address, 0, fde);
}

void jitdump_free(jitdump *dump) {
    ju_writer_free(&dump->functions);
    ju_writer_free(&dump->record);
    ranges_free(&dump->code);
    frame_table_free(&dump->rules);
    *dump = (jitdump){0};
}
