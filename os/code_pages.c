/* Lists and guards executable mappings: see code_pages.h. Files are read with bare system calls,
 * since this runs in signal handlers and libc's wrappers are cancellation points. */
#include "os/code_pages.h"

#include "base/compiler.h"
#include "os/probe.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Lines are cut to this length, which keeps all that is needed of them. */
enum { PROC_LINE_SIZE = 128 };

typedef struct proc_lines {
    long file;
    long size; /* of what is in the buffer; negative after a failure */
    long at;
    char buffer[1024];
    char line[PROC_LINE_SIZE];
} proc_lines;

static void open_proc_lines(proc_lines *lines, long folder, const char *path) {
    lines->file = syscall(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC);
    lines->size = lines->at = 0;
}

static bool next_proc_line(proc_lines *lines) {
    for (size_t length = 0;;) {
        if (lines->at == lines->size) {
            lines->at = 0;
            lines->size = syscall(SYS_read, lines->file, lines->buffer, sizeof lines->buffer);
            if (lines->size <= 0)
                return false;
        }
        char next = lines->buffer[lines->at++];
        if (next == '\n') {
            lines->line[length] = 0;
            return true;
        }
        if (length < PROC_LINE_SIZE - 1)
            lines->line[length++] = next;
    }
}

/* Returns whether every read succeeded. */
static bool close_proc_lines(const proc_lines *lines) {
    if (lines->file >= 0)
        syscall(SYS_close, lines->file);
    return lines->size >= 0;
}

static bool mapping_holds(const ju_code_mapping *mapping, uintptr_t address) {
    return address >= mapping->start && address < mapping->end;
}

/* A line is "start-end rwxp offset major:minor inode name". */
static bool next_mapping(proc_lines *maps, ju_code_mapping *mapping) {
    if (!next_proc_line(maps))
        return false;
    char *at;
    mapping->start = (uintptr_t)strtoull(maps->line, &at, 16);
    mapping->end = (uintptr_t)strtoull(at + 1, &at, 16);
    mapping->protection = (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) |
                          (at[3] == 'x' ? PROT_EXEC : 0);
    const char *name = at + strcspn(at, "/[");
    bool is_text = *name == '/' && at[2] != 'w' && at[4] == 'p' && strncmp(name, "/memfd:", 7) != 0;
    bool is_kernels = !strncmp(name, "[v", 2) || !strncmp(name, "[uprobes", 8);
    /* Some programs move their text to anonymous huge pages, and we must be able to run. */
    mapping->is_generated =
        !is_text && !is_kernels && !mapping_holds(mapping, (uintptr_t)ju_guard_code);
    return true;
}

bool ju_list_code_pages(ju_code_pages *pages) {
    proc_lines maps;
    open_proc_lines(&maps, AT_FDCWD, "/proc/self/maps");
    pages->count = 0;
    for (ju_code_mapping mapping;
         pages->count < JU_MOST_CODE_MAPPINGS && next_mapping(&maps, &mapping);)
        if (mapping.protection & PROT_EXEC)
            pages->mappings[pages->count++] = mapping;
    return close_proc_lines(&maps) && pages->count < JU_MOST_CODE_MAPPINGS;
}

static size_t first_mapping_ending_after(const ju_code_pages *pages, uintptr_t address) {
    size_t low = 0;
    for (size_t high = pages->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (pages->mappings[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const ju_code_mapping *ju_find_code_mapping(const ju_code_pages *pages, uintptr_t address) {
    size_t i = first_mapping_ending_after(pages, address);
    return i < pages->count && pages->mappings[i].start <= address ? &pages->mappings[i] : NULL;
}

bool ju_find_code_mapping_now(uintptr_t address, ju_code_mapping *found) {
    proc_lines maps;
    open_proc_lines(&maps, AT_FDCWD, "/proc/self/maps");
    bool holds = false;
    while (!holds && next_mapping(&maps, found) && found->start <= address)
        holds = mapping_holds(found, address);
    close_proc_lines(&maps);
    return holds && (found->protection & PROT_EXEC);
}

bool ju_can_guard_code(void) {
    void *page = mmap(NULL, JU_PROBE_PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    bool can_gain = mprotect(page, JU_PROBE_PAGE, PROT_READ | PROT_EXEC) == 0;
    munmap(page, JU_PROBE_PAGE);
    return can_gain && !(personality(0xffffffff) & READ_IMPLIES_EXEC);
}

static int guarded_protection(const ju_code_mapping *mapping) {
    return (mapping->protection & ~PROT_EXEC) | PROT_READ;
}

static bool set_protection(uintptr_t start, uintptr_t end, int protection) {
    return mprotect(ju_pointer(start), end - start, protection) == 0;
}

bool ju_guard_code(const ju_code_pages *pages) {
    for (size_t i = 0; i < pages->count; i++) {
        const ju_code_mapping *code = &pages->mappings[i];
        if (code->is_generated &&
            !set_protection(code->start, code->end, guarded_protection(code))) {
            ju_unguard_code(pages, true);
            return false;
        }
    }
    return true;
}

/* `now` may be a part of a guarded mapping, or several that the kernel has merged. */
static void unguard_within(const ju_code_pages *pages, const ju_code_mapping *now) {
    for (size_t i = first_mapping_ending_after(pages, now->start);
         i < pages->count && pages->mappings[i].start < now->end; i++) {
        const ju_code_mapping *code = &pages->mappings[i];
        if (code->is_generated && now->protection == guarded_protection(code))
            set_protection(code->start > now->start ? code->start : now->start,
                           code->end < now->end ? code->end : now->end, code->protection);
    }
}

static bool unguard_what_is_unchanged(const ju_code_pages *pages) {
    proc_lines maps;
    open_proc_lines(&maps, AT_FDCWD, "/proc/self/maps");
    for (ju_code_mapping now; next_mapping(&maps, &now);)
        unguard_within(pages, &now);
    return close_proc_lines(&maps);
}

void ju_unguard_code(const ju_code_pages *pages, bool may_have_changed) {
    if (may_have_changed && unguard_what_is_unchanged(pages))
        return;
    for (const ju_code_mapping *code = pages->mappings; code < pages->mappings + pages->count;
         code++)
        if (code->is_generated)
            set_protection(code->start, code->end, code->protection);
}

/* The folder has a link for each thread, besides the usual two. */
bool ju_has_other_threads(void) {
    struct stat tasks;
    return stat("/proc/self/task", &tasks) != 0 || tasks.st_nlink != 3;
}

static bool thread_blocks_faults(long tasks, const char *thread) {
    static const char file[] = "/status";
    static const char label[] = "SigBlk:";
    char path[32];
    size_t length = strnlen(thread, sizeof path - sizeof file);
    memcpy(path, thread, length);
    memcpy(path + length, file, sizeof file);
    proc_lines status;
    open_proc_lines(&status, tasks, path);
    bool found = false;
    while (!found && next_proc_line(&status))
        found = !strncmp(status.line, label, sizeof label - 1);
    close_proc_lines(&status);
    return !found || (strtoull(status.line + sizeof label - 1, NULL, 16) >> (SIGSEGV - 1) & 1);
}

bool ju_another_thread_blocks_faults(void) {
    enum { RECORD_LENGTH_AT = 16, NAME_AT = 19 }; /* in a linux_dirent64 */
    long tasks = syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_CLOEXEC);
    if (tasks < 0)
        return true;
    long self = syscall(SYS_gettid);
    char entries[512];
    bool blocks = false;
    for (long size; !blocks && (size = syscall(SYS_getdents64, tasks, entries, sizeof entries));) {
        blocks = size < 0;
        uint16_t length = 0;
        for (long at = 0; at < size && !blocks; at += length) {
            memcpy(&length, entries + at + RECORD_LENGTH_AT, sizeof length);
            long thread = strtol(entries + at + NAME_AT, NULL, 10);
            blocks =
                thread && thread != self && thread_blocks_faults(tasks, entries + at + NAME_AT);
        }
    }
    syscall(SYS_close, tasks);
    return blocks;
}
