/* Another address space: its life, its memory and its cursors. */
#include "remote/remote.h"

#include "arch/prstatus.h"
#include "base/error.h"
#include "base/memory.h"

#include <inttypes.h>

void ju_begin_visit(ju_remote *remote) {
    remote->visit += !remote->iterations;
}

/* The block at `address`, or NULL if it cannot be had whole. */
static const uint8_t *remote_block_at(ju_remote *remote, uint64_t address) {
    size_t index = (size_t)(address * UINT64_C(0x9e3779b97f4a7c15) >> 46) % JU_REMOTE_BLOCKS;
    struct ju_remote_block *block = &remote->blocks[index];
    uint8_t *bytes = remote->block_bytes[index];
    if (block->address != address || block->visit != remote->visit)
        *block = (struct ju_remote_block){address, remote->visit,
                                          remote->accessors.read_memory(remote->accessors.context,
                                                                        address, bytes,
                                                                        JU_REMOTE_BLOCK)};
    return block->is_whole ? bytes : NULL;
}

static bool is_remote_range(const ju_remote *remote, uint64_t address, size_t size) {
    uint64_t last = ju_word_mask(remote->space.cpu);
    return address <= last && size <= last - address;
}

ju_status ju_remote_read(ju_remote *remote, uint64_t address, void *buffer, size_t size) {
    size_t within = address % JU_REMOTE_BLOCK;
    if (!size)
        return JU_OK;
    if (is_remote_range(remote, address, size)) {
        const uint8_t *block = remote->space.cache && size <= JU_REMOTE_BLOCK - within
                                   ? remote_block_at(remote, address - within)
                                   : NULL;
        if (block)
            memcpy(buffer, block + within, size);
        if (block ||
            remote->accessors.read_memory(remote->accessors.context, address, buffer, size))
            return JU_OK;
    }
    return ju_fail(JU_ERR_UNREADABLE, "cannot read %zu bytes at %#" PRIx64 " in the target", size,
                   address);
}

uint64_t ju_remote_uint(ju_remote *remote, uint64_t address, size_t size, ju_status *status) {
    uint64_t value = 0;
    if (*status == JU_OK)
        *status = ju_remote_read(remote, address, &value, size);
    return *status ? 0 : value;
}

ju_status ju_remote_append(ju_remote *remote, uint64_t address, uint64_t size, ju_writer *out) {
    enum { PIECE = 1 << 16 };
    if (size > JU_MAX_REMOTE_COPY)
        return ju_fail(JU_ERR_LIMIT, "the data at %#" PRIx64 " is larger than JU_MAX_REMOTE_COPY",
                       address);
    ju_status status = JU_OK;
    for (uint64_t done = 0; done < size && !status; done += PIECE) {
        size_t piece = size - done < PIECE ? (size_t)(size - done) : PIECE;
        void *space = ju_put_space(out, piece);
        status = space ? ju_remote_read(remote, address + done, space, piece) : ju_fail_memory();
    }
    return status;
}

static ju_status read_for_walk(ju_space *space, uint64_t address, void *buffer, size_t size) {
    return ju_remote_read((ju_remote *)space, address, buffer, size);
}

static ju_status write_for_walk(ju_space *space, uint64_t address, const void *bytes, size_t size) {
    ju_remote *remote = (ju_remote *)space;
    if (!remote->accessors.write_memory)
        return ju_fail(JU_ERR_UNSUPPORTED, "the accessors cannot write memory");
    remote->visit++;
    if (is_remote_range(remote, address, size) &&
        remote->accessors.write_memory(remote->accessors.context, address, bytes, size))
        return JU_OK;
    return ju_fail(JU_ERR_UNREADABLE, "cannot write at %#" PRIx64 " in the target", address);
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
    memset(remote, 0, offsetof(ju_remote, full_rules));
    remote->space = (ju_space){.cpu = cpu,
                               .cache = &remote->rules,
                               .read = read_for_walk,
                               .write = write_for_walk,
                               .find_code = ju_find_remote_code};
    remote->accessors = *accessors;
    remote->visit = 1;
    const ju_rule_cache rules =
        JU_RULE_CACHE(remote->rule_entries, remote->full_rules, JU_REMOTE_RULES);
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
    ju_writer_free(&remote->running);
    ju_writer_free(&remote->frame);
    ju_writer_free(&remote->detail);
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

void ju_remote_cursor_init_registers(ju_remote *remote, ju_cursor *cursor,
                                     const ju_remote_registers *registers,
                                     const ju_remote_thread *thread) {
    const ju_cpu *cpu = remote->space.cpu;
    ju_begin_visit(remote);
    uint64_t signature =
        registers->signature_mask ? registers->signature_mask : JU_USUAL_SIGNATURE_MASK;
    remote->space.code_mask = cpu->signs_return_addresses ? ~signature : ju_word_mask(cpu);

    ju_register_set known = registers->pc_is_return ? cpu->callee_saved : ju_all_registers(cpu);
    for (size_t i = 0; i < JU_COUNT(known.bits); i++)
        known.bits[i] &= ~registers->unknown[i];
    ju_walk *walk = ju_walk_of(cursor);
    ju_prepare_walk(walk, &remote->space);
    ju_give_registers(walk, &registers->registers, known, registers->pc_is_return);
    if (thread) {
        walk->stack = (ju_stack_bounds){thread->stack_low, thread->stack_high};
        walk->next_transition = thread->transitions;
    }
    ju_begin_walk(walk);
}

static bool keep_running_thread(void *running, const ju_remote_thread *thread) {
    if (thread->running_on)
        ju_put_bytes(running, thread, sizeof *thread);
    return true;
}

void ju_set_standstill(ju_remote *remote, bool stands_still) {
    remote->stands_still = stands_still;
    remote->knows_running = false;
}

/* The stack decides, since in a container the target knows its threads by other ids; the id serves
 * on a signal stack. Of several copies of the library, the first that has records counts. */
static const ju_remote_thread *running_thread_of(const ju_writer *running, int32_t id,
                                                 uint64_t sp) {
    const ju_remote_thread *by_stack = NULL;
    const ju_remote_thread *by_id = NULL;
    for (size_t i = 0; i < JU_ITEM_COUNT(*running, ju_remote_thread); i++) {
        const ju_remote_thread *thread = &JU_ITEMS(*running, ju_remote_thread)[i];
        if (ju_stack_holds((ju_stack_bounds){thread->stack_low, thread->stack_high}, sp))
            by_stack = by_stack && by_stack->transitions ? by_stack : thread;
        else if (thread->running_on == id)
            by_id = by_id && by_id->transitions ? by_id : thread;
    }
    return by_stack ? by_stack : by_id;
}

ju_status ju_remote_cursor_init(ju_remote *remote, ju_cursor *cursor, int32_t thread_id) {
    if (!remote->accessors.read_registers)
        return ju_fail(JU_ERR_UNSUPPORTED, "the accessors cannot read registers");
    ju_remote_registers registers = {0};
    ju_status status =
        remote->accessors.read_registers(remote->accessors.context, thread_id, &registers);
    if (status)
        return status;
    if (!remote->knows_running || !remote->space.cache) {
        /* A broken list costs the markers, not the stack. */
        ju_writer_clear(&remote->running);
        ju_remote_each_thread(remote, keep_running_thread, &remote->running);
        if (remote->running.failed)
            return ju_fail_memory();
        remote->knows_running = remote->stands_still;
    }
    uint64_t sp = registers.registers.value[remote->space.cpu->sp];
    ju_remote_cursor_init_registers(remote, cursor, &registers,
                                    running_thread_of(&remote->running, thread_id, sp));
    return JU_OK;
}
