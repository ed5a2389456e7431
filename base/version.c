/* Reports the version that the library was built as. */
#include <jitunwind/version.h>

int ju_version(void) {
    return JU_VERSION;
}
