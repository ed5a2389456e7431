/* Implements site.h: reads a frame's clauses or LSDA, and caches the result with its rule. */
#include "throw/site.h"

#include "dwarf/borrowed.h"
#include "elf/module.h"
#include "jitinfo/frame_clauses.h"
#include "os/probe.h"
#include "throw/call.h"

static unsigned examine_clauses(const ju_walk *walk, ju_site *site) {
    const ju_record *record = walk->code.record;
    const ju_detail *detail = JU_LOAD(record->detail);
    ju_frame_clauses clauses;
    ju_open_clauses(&clauses, record, detail, detail, ju_walk_instruction(walk), 0);
    unsigned marks = ju_may_be_in_pad(detail, clauses.search.offset) ? JU_MARK_IN_PAD : 0;
    bool one_group = true;
    const ju_clause *sole = NULL;
    for (const ju_clause *clause; (clause = ju_next_frame_clause(&clauses));) {
        marks |= ju_is_cleanup(clause) ? JU_MARK_CLEANS_UP : JU_MARK_MAY_CATCH;
        sole = site->clause_mask ? NULL : clause;
        one_group &= !site->clause_mask || site->clause_group == clauses.search.leaf;
        site->clause_group = clauses.search.leaf;
        site->clause_mask |= (uint64_t)1 << clause->id % JU_GROUP_SIZE;
    }
    if (!one_group)
        site->clause_mask = 0;
    if (sole && (sole->flags & JU_CLAUSE_PAD)) {
        intptr_t distance = (intptr_t)(ju_address_of_offset(detail, sole->handler) -
                                       (uintptr_t)ju_walk_instruction(walk));
        site->sole_pad_distance = (int32_t)distance;
        site->sole_pad = site->sole_pad_distance == distance ? sole : NULL;
    }
    return marks;
}

/* A specification that lists no type is how C++ before 2011 says that nothing may pass. */
static void add_action(ju_site *site, const ju_lsda *lsda, ju_action action) {
    bool is_first = !(site->actions & (JU_SITE_TESTS_TYPE | JU_SITE_CATCHES_ALL));
    ju_encoded_pointer listed;
    if (action.kind == JU_ACTION_CLEANUP) {
        site->actions |= JU_SITE_CLEANS_UP;
    } else if (action.kind == JU_ACTION_SPECIFICATION &&
               ju_next_listed_type(lsda, &action, &listed, NULL) == JU_OK) {
        site->actions |= JU_SITE_TESTS_TYPE | JU_SITE_HAS_MORE;
    } else if (action.kind != JU_ACTION_CATCH) {
        site->actions |= JU_SITE_OPAQUE;
    } else {
        site->actions |= action.type.value ? JU_SITE_TESTS_TYPE : JU_SITE_CATCHES_ALL;
        site->catch_all_selector = action.selector;
        site->actions |= is_first ? JU_SITE_BEGINS_WITH_CATCH : JU_SITE_HAS_MORE;
        if (is_first) {
            site->actions |= action.type.indirect ? JU_SITE_TYPE_IS_INDIRECT : 0;
            site->type = (uintptr_t)action.type.value;
            site->selector = action.selector;
        }
    }
}

/* A module's LSDA can be read up to the module's end. A JIT's may be a token of its own rather than
 * an address, so the kernel is asked about it. */
static bool borrow_lsda(const ju_walk *walk, const ju_handler_data *handlers, ju_section *section) {
    uint64_t address = 0;
    ju_module module;
    if (!ju_walk_function(walk))
        address = ju_live_pointer(handlers->lsda);
    else if (ju_follow_pointer(walk, handlers->lsda, &address))
        return false;
    *section = ju_borrow(address);
    if (ju_walk_function(walk) || ju_find_module((uintptr_t)address, &module))
        return ju_page_readable((uintptr_t)address);
    section->size = module.end - (uintptr_t)address;
    return true;
}

static void read_call_site(const ju_walk *walk, const ju_handler_data *handlers, ju_site *site) {
    ju_section section;
    ju_lsda lsda;
    ju_call_site call_site;
    ju_lsda_format format = site->routine == JU_ROUTINE_OTHER ? JU_LSDA_DETECT : JU_LSDA_ITANIUM;
    ju_status status = JU_ERR_UNREADABLE;
    if (handlers->lsda.value && borrow_lsda(walk, handlers, &section))
        status = ju_decode_borrowed_lsda(section, handlers->code_start, format, &lsda, NULL);
    if (status == JU_OK)
        status = ju_find_call_site(&lsda, ju_walk_instruction(walk) - handlers->code_start,
                                   &call_site, NULL);
    if (status) {
        bool is_silent = site->routine != JU_ROUTINE_OTHER && !handlers->lsda.value;
        if (!is_silent && !(site->routine == JU_ROUTINE_C && status == JU_NOT_FOUND))
            site->actions = JU_SITE_OPAQUE;
        return;
    }
    site->pad = (uintptr_t)call_site.pad;
    ju_action action;
    while (!(site->actions & JU_SITE_CATCHES_ALL) &&
           !(status = ju_next_borrowed_action(&lsda, &call_site, &action, NULL)))
        add_action(site, &lsda, action);
    if (status > JU_END)
        site->actions = JU_SITE_OPAQUE;
    if (site->routine != JU_ROUTINE_OTHER || !ju_walk_function(walk))
        site->actions |= JU_SITE_COMPILED;
}

static unsigned examine_native_site(const ju_walk *walk, const ju_handler_data *handlers,
                                    ju_site *site) {
    uintptr_t personality = ju_live_pointer(handlers->personality);
    if (personality == (uintptr_t)ju_hidden_call_personality) {
        site->routine = JU_ROUTINE_HIDING_CALL;
    } else if (personality == (uintptr_t)ju_catching_call_personality) {
        site->routine = JU_ROUTINE_FILTER_CALL;
    } else if (personality) {
        site->routine = (uint8_t)ju_identify_personality(personality);
        read_call_site(walk, handlers, site);
    } else {
        return 0;
    }
    /* A routine that we do not know must be called in both phases, whatever its LSDA says. */
    if (site->routine == JU_ROUTINE_OTHER || site->routine > JU_ROUTINE_C ||
        (site->actions & JU_SITE_OPAQUE))
        return JU_MARK_MAY_CATCH | JU_MARK_CLEANS_UP;
    return (site->actions & (JU_SITE_TESTS_TYPE | JU_SITE_CATCHES_ALL) ? JU_MARK_MAY_CATCH : 0) |
           (site->actions & JU_SITE_CLEANS_UP ? JU_MARK_CLEANS_UP : 0);
}

void ju_examine_site(ju_walk *walk) {
    ju_handler_data handlers;
    ju_find_handler_data(walk, &handlers);
    ju_site *site = memset(walk->full.annotation, 0, sizeof walk->full.annotation);
    if (ju_frame_is_dispatched(walk))
        site->routine = JU_ROUTINE_CLAUSES;
    ju_annotate_rule(walk, &handlers,
                     site->routine == JU_ROUTINE_CLAUSES
                         ? examine_clauses(walk, site)
                         : examine_native_site(walk, &handlers, site));
}

bool ju_routine_reads_our_contexts(ju_walk *walk, const ju_handler_data *handlers) {
    ju_site *site = (ju_site *)walk->full.annotation;
    if (JU_UNLIKELY(site->binding == JU_BINDING_UNKNOWN)) {
        site->binding = (uint8_t)ju_accessor_binding(ju_live_pointer(handlers->personality));
        ju_annotate_rule(walk, handlers, walk->code.rule.flags & JU_ALL_MARKS);
    }
    return site->binding == JU_BOUND_TO_US;
}
