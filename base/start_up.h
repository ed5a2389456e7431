/* The library's one constructor, which register/start_up.c defines. */
#ifndef JU_BASE_START_UP_H
#define JU_BASE_START_UP_H

void ju_start_up(void);

/* A static link takes only the files that something refers to. A file whose state the constructor
 * sets up says so with this, which brings the constructor along and does not call it. */
#define JU_NEEDS_START_UP(file)                                                                    \
    __attribute__((used)) static void (*const file##_needs_start_up)(void) = ju_start_up

#endif
