/* Implements settings.h. JITUNWIND is a list of words in any letter case, with commas or white
 * space between them. */
#include "register/settings.h"

#include "base/compiler.h"
#include "base/error.h"
#include "base/text.h"
#include "jitunwind/tools.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Where two words contradict each other, the later one wins. */
static const struct setting_word {
    const char *word;
    unsigned sets;
    unsigned clears;
} setting_words[] = {
    {"gdb", JU_TOOL_DEBUGGER, JU_SETTING_NO_DEBUGGER},
    {"gdb-shared", JU_TOOL_DEBUGGER | JU_TOOL_SHARED_LIST, JU_SETTING_NO_DEBUGGER},
    {"no-gdb", JU_SETTING_NO_DEBUGGER, JU_TOOL_DEBUGGER | JU_TOOL_SHARED_LIST},
    {"perfmap", JU_TOOL_PERF_MAP, 0},
    {"jitdump", JU_TOOL_JITDUMP, 0},
    {"crash", JU_SETTING_CRASH, 0},
    {"verbose", JU_SETTING_VERBOSE, 0},
};

static atomic_uint settings_in_force;

/* strncasecmp would depend on the locale: in Turkish, "I" is not the capital of "i". */
static bool spells_setting(const char *text, size_t length, const char *word) {
    for (size_t i = 0; i < length; i++)
        if ((text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]) != word[i])
            return false;
    return !word[length];
}

static const struct setting_word *find_setting(const char *text, size_t length) {
    for (size_t i = 0; i < JU_COUNT(setting_words); i++)
        if (spells_setting(text, length, setting_words[i].word))
            return &setting_words[i];
    return NULL;
}

static const char *describe_unknown_word(const char *text, size_t length) {
    enum { LONGEST_QUOTE = 80 };
    static char message[JU_MESSAGE_SIZE];
    (void)snprintf(message, sizeof message, "JITUNWIND has \"%.*s\", which is none of",
                   length < LONGEST_QUOTE ? (int)length : LONGEST_QUOTE, text);
    for (size_t i = 0; i < JU_COUNT(setting_words); i++) {
        size_t used = strlen(message);
        (void)snprintf(message + used, sizeof message - used, "%s %s", i ? "," : "",
                       setting_words[i].word);
    }
    return message;
}

const char *ju_read_settings(void) {
    static const char separators[] = ", \t\r\n";
    const char *complaint = NULL;
    unsigned settings = 0;
    const char *text = secure_getenv("JITUNWIND");
    while (text && *(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        const struct setting_word *setting = find_setting(text, length);
        if (setting)
            settings = (settings | setting->sets) & ~setting->clears;
        else if (!complaint)
            complaint = describe_unknown_word(text, length);
        text += length;
    }
    JU_STORE(settings_in_force, settings);
    if (complaint)
        ju_say("%s", complaint);
    return complaint;
}

unsigned ju_settings(void) {
    return JU_LOAD(settings_in_force);
}

bool ju_is_verbose(void) {
    return ju_settings() & JU_SETTING_VERBOSE;
}

void ju_say(const char *format, ...) {
    int saved_errno = errno;
    char text[2 * JU_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    char line[sizeof text] = "jitunwind: ";
    size_t length = strlen(line);
    for (const char *next = text; *next && length + JU_LONGEST_ESCAPE < sizeof line; next++)
        length += ju_escape(*next, line + length);
    line[length++] = '\n';
    while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR)
        continue;
    errno = saved_errno;
}
