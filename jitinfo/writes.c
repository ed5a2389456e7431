/* Keeps the list of code ranges that are between ju_begin_write and ju_end_write. */
#include "jitinfo/writes.h"

#include "base/writer.h"

typedef struct open_write {
    uintptr_t start;
    size_t size;
} open_write;

/* Each thread has one or two at a time, so a list will do. */
static ju_writer open_writes;

bool ju_open_write(uintptr_t start, size_t size) {
    ju_put_bytes(&open_writes, &(open_write){start, size}, sizeof(open_write));
    bool is_open = !open_writes.failed;
    open_writes.failed = false;
    return is_open;
}

bool ju_close_write(uintptr_t start, size_t size) {
    open_write *writes = JU_ITEMS(open_writes, open_write);
    size_t count = JU_ITEM_COUNT(open_writes, open_write);
    for (size_t i = count; i--;) {
        if (writes[i].start == start && writes[i].size == size) {
            writes[i] = writes[count - 1];
            open_writes.size -= sizeof *writes;
            return true;
        }
    }
    return false;
}

bool ju_is_being_written(uintptr_t start, size_t size) {
    const open_write *writes = JU_ITEMS(open_writes, open_write);
    for (size_t i = 0; i < JU_ITEM_COUNT(open_writes, open_write); i++)
        if (writes[i].start - start < size || start - writes[i].start < writes[i].size)
            return true;
    return false;
}

void ju_forget_writes(void) {
    if (!open_writes.size)
        ju_writer_free(&open_writes);
}
