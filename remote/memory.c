/* Reads and writes the target's memory through the accessors, with a cache of whole blocks. */
#include "base/error.h"
#include "base/hash.h"
#include "remote/remote.h"

#include <inttypes.h>

void ju_begin_visit(ju_remote *remote) {
    remote->visit += !remote->iterations;
}

ju_status ju_broken_target(const char *what, uint64_t address) {
    return ju_fail(JU_ERR_MALFORMED, "the target has no valid %s at %#" PRIx64, what, address);
}

/* The block at `address`, or NULL if it cannot be had whole. */
static const uint8_t *remote_block_at(ju_remote *remote, uint64_t address) {
    size_t index = (size_t)(address * JU_HASH_FACTOR >> 46) % JU_REMOTE_BLOCKS;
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

ju_status ju_remote_write(ju_space *space, uint64_t address, const void *bytes, size_t size) {
    ju_remote *remote = (ju_remote *)space;
    if (remote->copy.bytes)
        return ju_fail(JU_ERR_UNSUPPORTED, "a copied stack cannot be changed");
    if (!remote->accessors.write_memory)
        return ju_fail(JU_ERR_UNSUPPORTED, "the accessors cannot write memory");
    remote->visit++;
    if (is_remote_range(remote, address, size) &&
        remote->accessors.write_memory(remote->accessors.context, address, bytes, size))
        return JU_OK;
    return ju_fail(JU_ERR_UNREADABLE, "cannot write at %#" PRIx64 " in the target", address);
}
