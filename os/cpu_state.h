/* State of the CPU that the kernel keeps for a thread. Signal-safe, and errno is kept. */
#ifndef JU_OS_CPU_STATE_H
#define JU_OS_CPU_STATE_H

#include <stddef.h>

/* The length in bytes of the calling thread's SVE vectors, or 0 if it has none. */
size_t ju_vector_length(void);

#endif
