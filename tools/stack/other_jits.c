/* Finds the target's perf map and jitdumps, keeps them and gdb's list up to date, and asks each in
 * turn. gdb's list comes first, since it alone forgets code that has been freed. */
#include "tools/stack/other_jits.h"

#include "os/tracee.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>

/* Anyone can write in /tmp, and maps are left there when their process ends. Returns NULL if the
 * file can be the target's. */
static const char *doubt_about_perf_map(const stack_target *target, const ju_file *file) {
    enum { CLOCK_SLACK = 2 };
    struct statx facts;
    if (statx(file->descriptor, "", AT_EMPTY_PATH, STATX_UID | STATX_MTIME | STATX_BTIME, &facts))
        return "cannot tell whose perf map this is; --perf-map uses it anyway";
    if (facts.stx_uid && facts.stx_uid != target->user)
        return "this perf map belongs to another user; --perf-map uses it anyway";
    if (facts.stx_mtime.tv_sec + CLOCK_SLACK < target->start_time)
        return "this perf map is older than the process; --perf-map uses it anyway";
    if (target->end_time && facts.stx_mask & STATX_BTIME &&
        facts.stx_btime.tv_sec - CLOCK_SLACK > target->end_time)
        return "this perf map is newer than the core file; --perf-map uses it anyway";
    return NULL;
}

static void open_perf_map(other_jits *jits) {
    stack_target *target = jits->modules->target;
    const char *given = target->options->perf_map;
    ju_file *file = &jits->map_file.file;
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)target->own_pid);
    if (given ? !ju_open_file(given, file) : !target_open_file(target, path, file))
        return;
    const char *doubt = given ? NULL : doubt_about_perf_map(target, file);
    if (doubt) {
        target_warn(target, path, doubt);
        ju_close_file(file);
    } else {
        jits->map_file.path = pool_keep_text(&target->strings, given ? given : path);
    }
}

static void open_jitdump(other_jits *jits, const char *path, bool is_given) {
    stack_target *target = jits->modules->target;
    path = pool_keep_text(&target->strings, path);
    for (size_t i = 0; i < jits->dump_count; i++)
        if (jits->dump_files[i].path == path)
            return;
    ju_file file;
    if (jits->dump_count == MOST_JITDUMPS) {
        target_warn(target, NULL, "the target has more than 16 jitdumps; the rest are left out");
    } else if ((!is_given && target_open_file(target, path, &file)) || ju_open_file(path, &file)) {
        jits->dump_files[jits->dump_count++] = (growing_file){.path = path, .file = file};
    } else {
        target_warn(target, path, "cannot open this jitdump; see --jitdump");
    }
}

/* A JIT maps its jitdump, so that perf can find it in the same way. */
static void open_jitdumps(other_jits *jits) {
    const stack_target *target = jits->modules->target;
    if (target->options->jitdump) {
        open_jitdump(jits, target->options->jitdump, true);
        return;
    }
    for (size_t i = 0; i < JU_ITEM_COUNT(target->map->mappings, ju_mapping); i++) {
        const char *path = JU_ITEMS(target->map->mappings, ju_mapping)[i].path;
        const char *name = strrchr(path, '/');
        if (name && !fnmatch("/jit-[0-9]*.dump", name, 0))
            open_jitdump(jits, path, false);
    }
}

/* Only reading all of the list shows what has changed, so a sampler spends a twentieth of its time
 * on that at most. */
static void update_gdb_list(other_jits *jits) {
    enum { TIME_RATIO = 20 };
    stack_target *target = jits->modules->target;
    if (ju_tracing_clock() < jits->next_list_time)
        return;
    ju_writer descriptors = {0};
    modules_list_variable(jits->modules, GDB_DESCRIPTOR, &descriptors);
    int64_t start = ju_tracing_clock();
    /* While the target runs, its list can seem broken for a moment. */
    if (!gdb_list_update(&jits->list, target->remote, JU_ITEMS(descriptors, uint64_t),
                         JU_ITEM_COUNT(descriptors, uint64_t)) &&
        target->options->seconds <= 0)
        target_warn(target, NULL,
                    "gdb's list of JIT code is broken or too long, and was read in part");
    ju_writer_free(&descriptors);
    jits->next_list_time = start + (ju_tracing_clock() - start) * TIME_RATIO;
}

static void update(other_jits *jits) {
    stack_target *target = jits->modules->target;
    if (jits->is_current)
        return;
    jits->is_current = true;
    update_gdb_list(jits);
    open_jitdumps(jits);
    for (size_t i = 0; i < jits->dump_count; i++) {
        growing_file_update(&jits->dump_files[i], jits->modules);
        ju_elf_source file = growing_file_source(&jits->dump_files[i]);
        if (!jitdump_update(&jits->dumps[i], &file))
            target_warn(target, jits->dump_files[i].path,
                        "this jitdump is broken or too long, and was read in part");
    }
    if (!jits->map_file.path)
        open_perf_map(jits);
    if (jits->map_file.path) {
        growing_file_update(&jits->map_file, jits->modules);
        ju_elf_source file = growing_file_source(&jits->map_file);
        if (!perf_map_update(&jits->map, &file))
            target_warn(target, jits->map_file.path,
                        "this perf map is too long, and was read in part");
    }
}

static name_source ask_each_source(other_jits *jits, uint64_t address, code_place *found) {
    stack_target *target = jits->modules->target;
    byte_pool *strings = &target->strings;
    if (gdb_list_describe(&jits->list, address, target->options->wants_source, strings, found))
        return NAMED_BY_GDB_LIST;
    for (size_t i = 0; i < jits->dump_count; i++) {
        ju_elf_source file = growing_file_source(&jits->dump_files[i]);
        if (jitdump_describe(&jits->dumps[i], &file, address, strings, found))
            return NAMED_BY_JITDUMP;
    }
    ju_elf_source file = growing_file_source(&jits->map_file);
    return perf_map_describe(&jits->map, &file, address, strings, found) ? NAMED_BY_PERF_MAP
                                                                         : NAMED_BY_NOTHING;
}

bool other_jits_describe(other_jits *jits, uint64_t address, code_place *result) {
    update(jits);
    code_place found = {0};
    found.named_by = ask_each_source(jits, address, &found);
    if (!jits->modules->target->options->wants_source)
        found.function = (source_frame){.name = found.function.name};
    if (found.named_by)
        *result = found;
    return found.named_by;
}

bool other_jits_find_rules(other_jits *jits, uint64_t address, ju_fde *fde) {
    ju_remote *remote = jits->modules->target->remote;
    update(jits);
    if (gdb_list_find_rules(&jits->list, remote, address, fde))
        return true;
    for (size_t i = 0; i < jits->dump_count; i++) {
        ju_elf_source file = growing_file_source(&jits->dump_files[i]);
        if (jitdump_find_rules(&jits->dumps[i], &file, ju_remote_arch(remote), address, fde))
            return true;
    }
    return false;
}

void other_jits_free(other_jits *jits) {
    gdb_list_free(&jits->list);
    perf_map_free(&jits->map);
    growing_file_close(&jits->map_file);
    for (size_t i = 0; i < jits->dump_count; i++) {
        jitdump_free(&jits->dumps[i]);
        growing_file_close(&jits->dump_files[i]);
    }
}
