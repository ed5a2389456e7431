/* Another address space: its life and its cursors. */
#include "remote/remote.h"

#include "arch/prstatus.h"
#include "base/error.h"
#include "base/memory.h"

#include <inttypes.h>

/* Once the target has run on, only the copy of its stack and its code are as they were. */
static ju_status read_for_walk(ju_space *space, uint64_t address, void *buffer, size_t size) {
    ju_remote *remote = (ju_remote *)space;
    const ju_stack_copy *copy = &remote->copy;
    uint64_t within = address - copy->address;
    if (copy->bytes && within < copy->size && size <= copy->size - within) {
        memcpy(buffer, (const uint8_t *)copy->bytes + within, size);
        return JU_OK;
    }
    if (copy->bytes && !ju_remote_is_executable(remote, address))
        return ju_fail(JU_ERR_UNREADABLE, "%#" PRIx64 " is outside the copied stack", address);
    return ju_remote_read(remote, address, buffer, size);
}

static bool is_code_for_walk(ju_space *space, uint64_t address) {
    return ju_remote_is_executable((ju_remote *)space, address);
}

ju_status ju_remote_new(ju_arch arch, const ju_accessors *accessors, ju_remote **result) {
    const ju_cpu *cpu = ju_cpu_of(arch);
    if (!cpu)
        return ju_fail(JU_ERR_ARGUMENT, "unknown CPU %d", (int)arch);
    if (!accessors || !accessors->read_memory || !result)
        return ju_fail(JU_ERR_ARGUMENT, "an address space needs read_memory, and a place for it");
    ju_remote *remote = ju_allocate_aligned(sizeof *remote, alignof(ju_remote));
    if (!remote)
        return ju_fail_memory();
    memset(remote, 0, offsetof(ju_remote, rule_extensions));
    remote->space = (ju_space){.cpu = cpu,
                               .cache = &remote->rules,
                               .read = read_for_walk,
                               .write = ju_remote_write,
                               .find_code = ju_find_remote_code,
                               .is_executable = is_code_for_walk};
    remote->accessors = *accessors;
    remote->visit = 1;
    const ju_rule_cache rules =
        JU_RULE_CACHE(remote->rule_entries, remote->rule_extensions, JU_REMOTE_RULES);
    memcpy(&remote->rules, &rules, sizeof rules);
    *result = remote;
    return JU_OK;
}

void ju_remote_free(ju_remote *remote) {
    if (!remote)
        return;
    while (remote->modules.size)
        ju_remove_stale_modules(remote);
    ju_writer_free(&remote->modules);
    ju_writer_free(&remote->code_ranges);
    ju_writer_free(&remote->running);
    ju_writer_free(&remote->frame);
    ju_writer_free(&remote->detail);
    ju_writer_free(&remote->source_texts);
    ju_free(remote, sizeof *remote);
}

ju_arch ju_remote_arch(const ju_remote *remote) {
    return remote->space.cpu->arch;
}

void ju_remote_flush(ju_remote *remote) {
    remote->visit++;
    remote->knows_running = false;
    ju_cache_flush(&remote->rules);
    for (size_t i = 0; i < remote->root_count; i++)
        remote->roots[i].is_read = false;
    for (size_t i = 0; i < JU_ITEM_COUNT(remote->modules, ju_remote_module); i++)
        ju_forget_module_tables(&JU_ITEMS(remote->modules, ju_remote_module)[i]);
}

void ju_remote_set_caching(ju_remote *remote, bool on) {
    ju_remote_flush(remote);
    remote->space.cache = on ? &remote->rules : NULL;
}

void ju_remote_set_rule_finder(ju_remote *remote, ju_rule_finder *find, void *context) {
    remote->find_rules = find;
    remote->finder_context = context;
    ju_cache_flush(&remote->rules);
}

void ju_remote_cursor_init_copy(ju_remote *remote, ju_cursor *cursor,
                                const ju_remote_registers *registers,
                                const ju_remote_thread *thread, const ju_stack_copy *stack) {
    const ju_cpu *cpu = remote->space.cpu;
    remote->copy = *stack;
    ju_begin_visit(remote);
    uint64_t signature =
        registers->signature_mask ? registers->signature_mask : JU_USUAL_SIGNATURE_MASK;
    remote->space.code_mask = cpu->signs_return_addresses ? ~signature : ju_word_mask(cpu);

    ju_register_set known = registers->pc_is_return ? cpu->callee_saved : ju_all_registers(cpu);
    for (size_t i = 0; i < JU_COUNT(known.bits); i++)
        known.bits[i] &= ~registers->unknown[i];
    ju_walk *walk = ju_walk_of(cursor);
    ju_prepare_walk(walk, &remote->space, NULL);
    ju_give_registers(walk, &registers->registers, known, registers->pc_is_return);
    if (thread) {
        walk->stack = (ju_stack_bounds){thread->stack_low, thread->stack_high};
        walk->next_transition = thread->transitions;
    }
    ju_begin_walk(walk);
}

void ju_remote_cursor_init_registers(ju_remote *remote, ju_cursor *cursor,
                                     const ju_remote_registers *registers,
                                     const ju_remote_thread *thread) {
    ju_remote_cursor_init_copy(remote, cursor, registers, thread, &(ju_stack_copy){0});
}

ju_status ju_remote_cursor_init(ju_remote *remote, ju_cursor *cursor, int32_t thread_id) {
    if (!remote->accessors.read_registers)
        return ju_fail(JU_ERR_UNSUPPORTED, "the accessors cannot read registers");
    ju_remote_registers registers = {0};
    ju_status status =
        remote->accessors.read_registers(remote->accessors.context, thread_id, &registers);
    if (status)
        return status;
    if ((!remote->knows_running || !remote->space.cache) &&
        (status = ju_list_running_threads(remote)))
        return status;
    uint64_t sp = registers.registers.value[remote->space.cpu->sp];
    ju_remote_cursor_init_registers(remote, cursor, &registers,
                                    ju_find_running_thread(remote, thread_id, sp));
    return JU_OK;
}
