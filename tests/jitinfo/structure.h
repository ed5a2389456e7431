/* A checker of the table's structure, for use while no writer runs. */
#ifndef TESTS_JITINFO_STRUCTURE_H
#define TESTS_JITINFO_STRUCTURE_H

#include <stdint.h>

/* Fails the test unless jitinfo/table.h describes the tree. Returns the bytes that it maps. */
uint64_t check_table_structure(void);

#endif
