/* Copies the name of a function from the target and makes its label. */
#include "tools/label.h"

#include "jitinfo/view.h"

void ju_put_remote_label(ju_writer *out, ju_remote *remote, const ju_remote_function *function) {
    static char name[JU_MAX_NAME_LENGTH + 1];
    ju_remote_copy_name(remote, function, name, sizeof name); /* on failure it is empty */
    ju_put_label_of(out, name, function->start, function->fragment);
}
