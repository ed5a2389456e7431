/* Asks Linux for the length of the calling thread's vector registers. */
#include "os/cpu_state.h"

#include <errno.h>
#include <sys/prctl.h>

size_t ju_vector_length(void) {
    int saved_errno = errno;
    int answer = prctl(PR_SVE_GET_VL, 0, 0, 0, 0);
    errno = saved_errno;
    return answer < 0 ? 0 : (size_t)(answer & PR_SVE_VL_LEN_MASK);
}
