/* Implements events.h. */
#include "tests/throw/events.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static char events[1 << 18];
static size_t length;

void note(const char *format, ...) {
    if (length > sizeof events - 256)
        abort();
    if (length > 0)
        events[length++] = ' ';
    va_list arguments;
    va_start(arguments, format);
    length += (size_t)vsnprintf(events + length, 128, format, arguments);
    va_end(arguments);
}

const char *take_events(void) {
    events[length] = '\0';
    length = 0;
    return events;
}
