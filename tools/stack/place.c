/* Recognises the names that this library makes up. */
#include "tools/stack/place.h"

#include "jitinfo/view.h"

bool is_stand_in_name(const char *name, uint64_t start) {
    if (strncmp(name, "jit_", strlen("jit_")) != 0)
        return false;
    ju_writer label = {0};
    ju_put_label_of(&label, "", start, 0);
    bool is_same = strlen(name) == label.size && !memcmp(name, label.bytes, label.size);
    ju_writer_free(&label);
    return is_same;
}
