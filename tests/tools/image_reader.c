/* Lists the JIT functions of an image or a real core file, and walks an image's thread. It knows no
 * symbol: a module is whatever segment begins like one. */
#include "tests/tools/image.h"

#include <jitunwind/remote.h>

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static int file;
static Elf64_Ehdr header;
static Elf64_Phdr segments[1024];
static image_thread thread;

static bool read_at(uint64_t offset, void *buffer, size_t size) {
    return pread64(file, buffer, size, (off64_t)offset) == (ssize_t)size;
}

static bool read_memory(void *context, uint64_t address, void *buffer, size_t size) {
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        uint64_t within = address - segment->p_vaddr;
        if (segment->p_type != PT_LOAD || within >= segment->p_filesz)
            continue;
        size_t here =
            size < segment->p_filesz - within ? size : (size_t)(segment->p_filesz - within);
        return read_at(segment->p_offset + within, buffer, here) &&
               (here == size ||
                read_memory(context, address + here, (char *)buffer + here, size - here));
    }
    return false;
}

static ju_status read_registers(void *context, int32_t id, ju_remote_registers *registers) {
    (void)context;
    (void)id;
    registers->registers = thread.registers;
    registers->pc_is_return = true;
    return JU_OK;
}

static bool print_function(void *remote, const ju_remote_function *function) {
    char name[64];
    ju_clause clause = {0};
    size_t count = 0;
    ju_remote_copy_name(remote, function, name, sizeof name);
    ju_remote_find_clauses(remote, function, &clause, 1, &count);
    printf("function %s clauses=%zu type=%" PRIx64 "\n", name, count, clause.type_bits);
    return true;
}

int main(int argc, char **argv) {
    file = argc == 2 ? open64(argv[1], O_RDONLY) : -1;
    if (!read_at(0, &header, sizeof header) || header.e_phnum > 1024 ||
        !read_at(header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return 2;
    bool has_thread =
        segments->p_type == IMAGE_THREAD && read_at(segments->p_offset, &thread, sizeof thread);
    ju_accessors accessors = {.read_memory = read_memory, .read_registers = read_registers};
    ju_remote *remote;
    if (ju_remote_new((ju_arch)thread.arch, &accessors, &remote))
        return 2;
    for (size_t i = 0; i < header.e_phnum; i++)
        ju_remote_add_module(remote, segments[i].p_vaddr, NULL);
    ju_status status = ju_remote_each_function(remote, print_function, remote);
    ju_cursor cursor;
    if (has_thread && !status && !(status = ju_remote_cursor_init(remote, &cursor, 0)))
        print_walk(&cursor);
    if (status)
        fprintf(stderr, "%s\n", ju_error_message());
    ju_remote_free(remote);
    return status != JU_OK;
}
