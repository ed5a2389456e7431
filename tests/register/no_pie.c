/* Built without PIE, so that the header's handover takes addresses as such code does. */
#include "jitunwind/register.h"
