/* Finds a file's stdio buffer on glibc's list of streams. The layout of those is part of its ABI.
 */
#include "tools/stack/growing_file.h"

#include <stdio.h>
#include <sys/stat.h>

enum { WRITE_BASE = 4, WRITE_POINTER = 5, NEXT_STREAM = 13, DESCRIPTOR = 14 }; /* in words */
enum { MOST_STREAMS = 4096, LARGEST_BUFFER = 1 << 24 };

static bool is_descriptor_of(int32_t pid, int descriptor, const struct stat64 *file) {
    char path[48];
    struct stat64 facts;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)pid, descriptor);
    return !stat64(path, &facts) && facts.st_dev == file->st_dev && facts.st_ino == file->st_ino;
}

static ju_elf_range find_buffer(const stack_target *target, uint64_t list,
                                const struct stat64 *file) {
    ju_remote *remote = target->remote;
    uint64_t word = remote->space.cpu->word_size;
    ju_status status = JU_OK;
    uint64_t stream = ju_remote_word(remote, list, &status);
    for (size_t i = 0; stream && i < MOST_STREAMS; i++) {
        uint64_t base = ju_remote_word(remote, stream + WRITE_BASE * word, &status);
        uint64_t size = ju_remote_word(remote, stream + WRITE_POINTER * word, &status) - base;
        int descriptor =
            (int)ju_remote_uint(remote, stream + DESCRIPTOR * word, sizeof(int32_t), &status);
        if (!status && size && size <= LARGEST_BUFFER &&
            is_descriptor_of(target->pid, descriptor, file))
            return (ju_elf_range){base, size};
        stream = ju_remote_word(remote, stream + NEXT_STREAM * word, &status);
    }
    return (ju_elf_range){0};
}

/* In the middle of a flush, the bytes are both in the buffer and in the file. */
static bool file_ends_with_buffer(growing_file *growing) {
    uint8_t last[256];
    const ju_writer *buffer = &growing->unflushed;
    size_t size = buffer->size < sizeof last ? buffer->size : sizeof last;
    return size && buffer->size <= growing->file.size &&
           ju_read_file(&growing->file, growing->file.size - buffer->size, last, size) &&
           !memcmp(last, buffer->bytes, size);
}

/* Returns false if the file's size has changed, which outdates the unflushed bytes. */
static bool measure(growing_file *growing, struct stat64 *facts) {
    bool is_same =
        fstat64(growing->file.descriptor, facts) || growing->file.size == (uint64_t)facts->st_size;
    if (!is_same)
        growing->file.size = (uint64_t)facts->st_size;
    return is_same;
}

void growing_file_update(growing_file *growing, module_set *modules) {
    const stack_target *target = modules->target;
    ju_writer *copy = &growing->unflushed;
    struct stat64 facts = {0};
    if (!measure(growing, &facts))
        ju_writer_clear(copy);
    if (target->options->core)
        return; /* Nothing says which file a descriptor stood for. */
    ju_writer lists = {0};
    modules_list_variable(modules, STDIO_STREAMS, &lists);
    ju_elf_range buffer = {0};
    for (size_t i = 0; i < JU_ITEM_COUNT(lists, uint64_t) && !buffer.size; i++)
        buffer = find_buffer(target, JU_ITEMS(lists, uint64_t)[i], &facts);
    ju_writer_free(&lists);
    /* Until a flush the buffer only grows, so what has been copied stays right. */
    if (buffer.size < copy->size ||
        ju_remote_append(target->remote, buffer.position + copy->size, buffer.size - copy->size,
                         copy) ||
        !measure(growing, &facts) || file_ends_with_buffer(growing))
        ju_writer_clear(copy);
}

static bool read_growing_file(void *context, uint64_t position, void *buffer, size_t size) {
    growing_file *growing = context;
    uint64_t left = position < growing->file.size ? growing->file.size - position : 0;
    size_t from_file = left < size ? (size_t)left : size;
    if (from_file < size)
        memcpy((uint8_t *)buffer + from_file,
               growing->unflushed.bytes + (position + from_file - growing->file.size),
               size - from_file);
    return !from_file || ju_read_file(&growing->file, position, buffer, from_file);
}

ju_elf_source growing_file_source(growing_file *growing) {
    return (ju_elf_source){.size = growing->file.size + growing->unflushed.size,
                           .read = read_growing_file,
                           .context = growing};
}

void growing_file_close(growing_file *growing) {
    if (growing->path)
        ju_close_file(&growing->file);
    ju_writer_free(&growing->unflushed);
}
