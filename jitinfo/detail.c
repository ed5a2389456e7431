/* Builds a function's detail block from its description, frees it, and searches its value
 * locations. */
#include "jitinfo/detail.h"

#include "base/pool.h"
#include "jitinfo/clause_index.h"

static ju_span put_span(ju_writer *out, const ju_writer *items, size_t item_size) {
    ju_put_padding(out, 0, 8);
    ju_span span = {(uint32_t)out->size, (uint32_t)(items->size / item_size)};
    ju_put_bytes(out, items->bytes, items->size);
    return span;
}

static void bound_pads(ju_detail *head, const ju_writer *clauses) {
    for (size_t i = 0; i < JU_ITEM_COUNT(*clauses, ju_clause); i++) {
        const ju_clause *clause = &JU_ITEMS(*clauses, ju_clause)[i];
        if (!(clause->flags & JU_CLAUSE_PAD))
            continue;
        uint32_t end = clause->handler_end ? clause->handler_end : UINT32_MAX;
        if (!head->pads_end || clause->handler < head->pads_start)
            head->pads_start = clause->handler;
        if (end > head->pads_end)
            head->pads_end = end;
    }
}

const ju_detail *ju_new_detail(const ju_builder *builder, uint32_t first) {
    static const size_t item_sizes[JU_LIST_COUNT] = {
        [JU_LIST_CLAUSES] = sizeof(ju_clause),
        [JU_LIST_HOLES] = sizeof(ju_hole),
        [JU_LIST_VALUES] = sizeof(ju_value_location),
    };
    ju_detail head = {.runtime = (uintptr_t)builder->runtime, .parent = builder->function.parent};
    ju_writer out = {0};
    ju_writer_grow(&out, 256);
    ju_put_space(&out, sizeof head);
    head.index_nodes =
        ju_put_clause_index(&out, &builder->lists[JU_LIST_CLAUSES], &builder->lists[JU_LIST_HOLES]);
    for (size_t list = 0; list < JU_LIST_COUNT; list++)
        head.lists[list] = put_span(&out, &builder->lists[list], item_sizes[list]);
    ju_put_padding(&out, 0, sizeof(uint32_t));
    head.fragments = (ju_span){(uint32_t)out.size, (uint32_t)ju_fragment_count(builder)};
    for (size_t i = 0; i < head.fragments.count; i++)
        ju_put_uint(&out, ju_fragment_at(builder, i)->offset, sizeof(uint32_t));
    head.records = (ju_span){(uint32_t)out.size, head.fragments.count};
    JU_EACH_INDEX (index, first)
        ju_put_uint(&out, index, sizeof index);
    if (builder->source.locations.size) {
        head.source = (uint32_t)out.size;
        ju_put_source_table(&out, &builder->source);
    }
    bound_pads(&head, &builder->lists[JU_LIST_CLAUSES]);
    head.size = (uint32_t)out.size; /* the lists' limits keep it far below 4 GiB */

    ju_detail *detail = out.failed ? NULL : ju_pool_allocate(out.size);
    if (detail) {
        memcpy(detail, out.bytes, out.size);
        *detail = head;
    }
    if (!detail && !out.failed && head.source)
        ju_release_source_texts(ju_pointer((uintptr_t)out.bytes + head.source));
    ju_writer_free(&out);
    return detail;
}

void ju_free_detail(const ju_detail *detail) {
    if (!detail)
        return;
    if (detail->source)
        ju_release_source_texts(ju_pointer((uintptr_t)detail + detail->source));
    ju_pool_free(ju_pointer((uintptr_t)detail), detail->size);
}

JU_UNCHECKED_READS bool ju_find_value_location(const ju_detail *detail, const ju_detail *head,
                                               uint32_t key, size_t offset,
                                               ju_value_location *location) {
    ju_span values = head->lists[JU_LIST_VALUES];
    for (uint32_t i = 0; i < values.count; i++) {
        *location = JU_SPAN_ITEMS(detail, values, ju_value_location)[i];
        if (location->key == key && location->start <= offset && offset < location->end)
            return true;
    }
    return false;
}
