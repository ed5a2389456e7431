/* Groups the functions that debuggers are shown into a small number of ELF images.
 *
 * At every announcement, a debugger spends time on each image that it knows, and on each function
 * in the image announced. So images must be few, and those that change often must be small.
 *
 * Images cover disjoint address ranges, since debuggers lose names where sections overlap. New code
 * within an image's range rebuilds that image. Elsewhere it starts a new one, which is merged with
 * its neighbours while they are no larger, as in a log-structured merge tree. Code that is laid out
 * in address order then costs two announcements for each function, and each function is rewritten
 * a logarithmic number of times. */
#include "gdbjit/image_set.h"

#include "base/memory.h"
#include "gdbjit/image.h"
#include "jitinfo/table.h"

#include <stdlib.h>

static ju_writer listed_images; /* ju_image *, by address */
static size_t listed_functions;

/* The images with indexes in [first, end). */
typedef struct image_window {
    size_t first;
    size_t end;
} image_window;

static size_t listed_image_count(void) {
    return JU_ITEM_COUNT(listed_images, ju_image *);
}

static ju_image **image_slot(size_t index) {
    return &JU_ITEMS(listed_images, ju_image *)[index];
}

/* The image whose range holds `address`, or the empty window where one would go. */
static image_window window_at(uintptr_t address) {
    size_t first = 0;
    for (size_t end = listed_image_count(); first < end;) {
        size_t middle = first + (end - first) / 2;
        if ((*image_slot(middle))->high <= address)
            first = middle + 1;
        else
            end = middle;
    }
    return (image_window){
        first, first + (first < listed_image_count() && (*image_slot(first))->low <= address)};
}

static ju_image *image_in(image_window window) {
    return window.first < window.end ? *image_slot(window.first) : NULL;
}

/* The most functions in an image. A square root keeps both the size and the number low. */
static size_t image_capacity(size_t functions) {
    size_t capacity = 128;
    while (capacity < JU_MAX_IMAGE_MEMBERS && capacity * capacity / 4 < functions)
        capacity *= 2;
    return capacity;
}

/* Code in random order keeps starting small images between large ones. Once there are too many, a
 * small image is merged even with a larger neighbour. The limit leaves room for code in address
 * order, whose older images were filled when the capacity was lower. */
static bool has_too_many_images(size_t capacity) {
    return listed_image_count() > 20 + 3 * listed_functions / capacity;
}

/* Widens the window over the neighbours that it should be merged with, given `count` new records.
 */
static image_window widen_window(image_window window, size_t count, size_t capacity) {
    count += image_in(window) ? image_in(window)->live : 0;
    for (;;) {
        size_t below = window.first ? (*image_slot(window.first - 1))->live : SIZE_MAX;
        size_t above =
            window.end < listed_image_count() ? (*image_slot(window.end))->live : SIZE_MAX;
        size_t smaller = below <= above ? below : above;
        if (smaller == SIZE_MAX || count + smaller > capacity ||
            (smaller > count && !has_too_many_images(capacity)))
            return window;
        count += smaller;
        if (below <= above)
            window.first--;
        else
            window.end++;
    }
}

/* Appends the window's live records and the new ones to `out`, in address order. */
static void merge_records(ju_writer *out, image_window window, const ju_record *const *added,
                          size_t count) {
    size_t next = 0;
    for (size_t index = window.first; index < window.end; index++) {
        const ju_image *image = *image_slot(index);
        for (uint32_t i = image->all.first; i < image->all.end; i++) {
            const ju_image_member *member = &image->members[i];
            while (next < count && JU_LOAD(added[next]->start) < member->start)
                ju_put_uint(out, (uintptr_t)added[next++], sizeof(uintptr_t));
            if (member->record)
                ju_put_uint(out, (uintptr_t)member->record, sizeof(uintptr_t));
        }
    }
    while (next < count)
        ju_put_uint(out, (uintptr_t)added[next++], sizeof(uintptr_t));
}

/* Makes the window `count` slots wide. The vector must already have room for them. */
static void resize_window(image_window window, size_t count) {
    size_t after = listed_image_count() - window.end;
    memmove(image_slot(window.first + count), image_slot(window.end), after * sizeof(ju_image *));
    listed_images.size = (window.first + count + after) * sizeof(ju_image *);
}

static bool reserve_image_slots(size_t count) {
    size_t size = listed_images.size;
    bool reserved = ju_put_space(&listed_images, count * sizeof(ju_image *));
    listed_images.size = size;
    listed_images.failed = false;
    return reserved;
}

/* Shares the records evenly among `pieces` images, chained by `next`. */
static ju_status build_images(const ju_writer *records, size_t pieces, ju_image **chain) {
    const ju_record *const *next = JU_ITEMS(*records, const ju_record *);
    size_t left = JU_ITEM_COUNT(*records, const ju_record *);
    for (; pieces; pieces--, chain = &(*chain)->next) {
        size_t count = left / pieces;
        ju_status status = ju_new_image(next, count, chain);
        if (status)
            return status;
        next += count;
        left -= count;
    }
    return JU_OK;
}

static void free_image_chain(ju_image *chain) {
    for (ju_image *next; chain; chain = next) {
        next = chain->next;
        ju_free_image(chain);
    }
}

/* Replaces the window's images with ones that also hold `added`, or changes nothing. */
static ju_status rebuild_window(image_window window, const ju_record *const *added, size_t count,
                                size_t capacity) {
    ju_writer records = {0};
    merge_records(&records, window, added, count);
    size_t pieces = (JU_ITEM_COUNT(records, const ju_record *) + capacity - 1) / capacity;
    ju_image *chain = NULL;
    ju_status status = records.failed || !reserve_image_slots(pieces)
                           ? ju_fail_memory()
                           : build_images(&records, pieces, &chain);
    ju_writer_free(&records);
    if (status) {
        free_image_chain(chain);
        return status;
    }
    /* The old ones go first: lldb forgets an address when any image that has it goes. */
    for (size_t index = window.first; index < window.end; index++)
        ju_free_image(*image_slot(index));
    resize_window(window, pieces);
    for (size_t index = window.first; chain; chain = chain->next) {
        *image_slot(index++) = chain;
        ju_list_entry(&chain->entry);
    }
    listed_functions += count;
    return JU_OK;
}

ju_status ju_image_set_add(const ju_record **records, size_t count) {
    if (count > 1)
        ju_sort(records, count, sizeof(const ju_record *), ju_compare_record_starts);
    size_t capacity = image_capacity(listed_functions + count);
    ju_status status = JU_OK;
    for (size_t first = 0, end = 0; first < count && !status; first = end) {
        image_window window = window_at(JU_LOAD(records[first]->start));
        uintptr_t bound =
            window.end < listed_image_count() ? (*image_slot(window.end))->low : UINTPTR_MAX;
        while (end < count && JU_LOAD(records[end]->start) < bound)
            end++;
        window = widen_window(window, end - first, capacity);
        status = rebuild_window(window, records + first, end - first, capacity);
    }
    return status;
}

bool ju_image_set_has(const ju_record *record) {
    const ju_image *image = image_in(window_at(JU_LOAD(record->start)));
    return image && ju_image_member_of(image, record);
}

ju_status ju_image_set_avoid(const ju_record *record) {
    image_window window = window_at(JU_LOAD(record->start));
    const ju_image *image = image_in(window);
    if (!image || !ju_image_covers(image, JU_LOAD(record->start)))
        return JU_OK;
    return rebuild_window(window, NULL, 0, JU_MAX_IMAGE_MEMBERS);
}

/* Takes a record out of its image, if it is shown. The image joins `*changed`, and stays off the
 * debuggers' list until list_changed_images. */
static void erase_record(const ju_record *record, ju_image **changed) {
    image_window window = window_at(JU_LOAD(record->start));
    ju_image *image = image_in(window);
    ju_image_member *member = image ? ju_image_member_of(image, record) : NULL;
    if (!member)
        return;
    if (image->entry.is_listed) {
        ju_unlist_entry(&image->entry);
        image->next = *changed;
        *changed = image;
    }
    ju_erase_member(image, member);
    listed_functions--;
    if (!image->live)
        resize_window(window, 0);
}

static void list_changed_images(ju_image *changed) {
    for (ju_image *next; changed; changed = next) {
        next = changed->next;
        bool stays = changed->live;
        if (stays)
            ju_list_entry(&changed->entry);
        else
            ju_free_image(changed);
        if (!stays && !next)
            ju_refresh_breakpoints();
    }
}

void ju_image_set_remove(uint32_t first) {
    ju_image *changed = NULL;
    JU_EACH_RECORD (record, ju_record_at(first))
        erase_record(record, &changed);
    list_changed_images(changed);
}

void ju_image_set_remove_one(uint32_t index) {
    ju_image *changed = NULL;
    erase_record(ju_used_record(index), &changed);
    list_changed_images(changed);
}

void ju_image_set_remove_range(uintptr_t start, size_t size) {
    ju_image *changed = NULL;
    for (const ju_record *record = NULL; (record = ju_table_next(record, start, start + size));)
        erase_record(record, &changed);
    list_changed_images(changed);
}

void ju_image_set_clear(void) {
    for (size_t index = 0; index < listed_image_count(); index++)
        ju_free_image(*image_slot(index));
    ju_writer_free(&listed_images);
    listed_functions = 0;
}
