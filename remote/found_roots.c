/* The roots that have been found in the target, one for each copy of the library there. */
#include "base/error.h"
#include "remote/remote.h"

#include <inttypes.h>

ju_status ju_read_root(ju_remote *remote, ju_found_root *root) {
    if (root->is_read && remote->space.cache)
        return JU_OK;
    ju_root_head *head = &root->head;
    size_t word = remote->space.cpu->word_size;
    root->is_read = false;
    ju_status status = ju_remote_read(remote, root->address, head, sizeof *head);
    if (status)
        return status;
    if (memcmp(head->magic, JU_ROOT_MAGIC, sizeof head->magic) != 0)
        return ju_broken_target("root", root->address);
    if (head->version != JU_ROOT_VERSION || head->format != JU_ROOT_FORMAT)
        return ju_fail(JU_ERR_VERSION,
                       "the target's jitunwind has layout %" PRIu32 ".%08" PRIx32
                       ", and this one reads %d.%08" PRIx32,
                       head->version, head->format, JU_ROOT_VERSION, JU_ROOT_FORMAT);
    for (size_t i = 0; i < JU_ROOT_WORDS; i++)
        root->words[i] = ju_remote_word(remote, root->address + sizeof *head + i * word, &status);
    if (status)
        return status;
    if (head->word_size != word || head->root_shift >= 8 * word || !head->record_stride ||
        root->words[JU_ROOT_SELF] != root->address)
        return ju_broken_target("root", root->address);
    root->is_read = true;
    return JU_OK;
}

ju_found_root *ju_known_root(ju_remote *remote, uint64_t address) {
    for (size_t i = 0; i < remote->root_count; i++)
        if (remote->roots[i].address == address)
            return &remote->roots[i];
    return NULL;
}

ju_status ju_keep_root(ju_remote *remote, uint64_t address) {
    ju_found_root *root = ju_known_root(remote, address);
    if (!root && remote->root_count == JU_MAX_REMOTE_ROOTS)
        return ju_fail(JU_ERR_LIMIT, "the target has more than JU_MAX_REMOTE_ROOTS roots");
    if (!root)
        root = &remote->roots[remote->root_count++];
    *root = (ju_found_root){.address = address};
    return JU_OK;
}

ju_status ju_remote_add_root(ju_remote *remote, uint64_t address) {
    ju_begin_visit(remote);
    ju_found_root root = {.address = address};
    ju_status status = ju_read_root(remote, &root);
    return status ? status : ju_keep_root(remote, address);
}

/* A broken copy of the library does not hide the others. */
ju_status ju_try_each_root(ju_remote *remote, ju_root_task *task, void *context) {
    ju_status result = JU_NOT_FOUND;
    for (size_t i = 0; i < remote->root_count && result; i++) {
        ju_status status = ju_read_root(remote, &remote->roots[i]);
        ju_found_root root = remote->roots[i]; /* a callback may change the list */
        if (status || (status = task(remote, &root, context)) != JU_NOT_FOUND)
            result = status;
    }
    return result;
}

ju_status ju_iterate_roots(ju_remote *remote, ju_root_task *task, void *context) {
    ju_begin_visit(remote);
    remote->iterations++;
    ju_status status = ju_try_each_root(remote, task, context);
    remote->iterations--;
    return status == JU_NOT_FOUND ? JU_OK : status;
}
