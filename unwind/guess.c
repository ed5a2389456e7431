/* Implements guess.h.
 *
 * A stack is full of stale return addresses, so one that merely looks right is not believed. The
 * candidates come in order of their evidence:
 *
 * 1. For an interrupted frame, the link register or a word near sp, if the code shows that the
 *    return address is there.
 * 2. The frame-pointer chain. It may skip a frame, but hardly ever invents one.
 * 3. For an interrupted frame, the link register or the word at sp, if real rules lead from there
 *    to the outermost frame. */
#include "unwind/guess.h"

#include "arch/instructions.h"
#include "base/hash.h"
#include "unwind/fast_step.h"

typedef struct candidate {
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;
    bool knows_fp;
    bool sp_is_exact;
    /* These two are set once it has been found plausible. */
    bool has_rules;
    ju_branch call; /* the one before `pc` */
} candidate;

enum {
    FRAMES_TO_CONFIRM = 2,
    FRAMES_TO_REACH_END = 256,
    /* A pc further than this from a call's target is taken to be in another function. */
    LONGEST_FUNCTION = 1 << 14,
    DEEPEST_PROLOGUE = 24 /* in words */
};

static atomic_uint guessed_pcs[1 << 12];

static atomic_uint *word_for_pc(uintptr_t pc, unsigned *bit) {
    uint64_t hash = pc * JU_HASH_FACTOR >> 32;
    *bit = 1U << (hash >> 15) % 32;
    return &guessed_pcs[hash >> 20];
}

bool ju_was_ever_guessed(uintptr_t pc) {
    unsigned bit;
    const atomic_uint *word = word_for_pc(pc, &bit);
    return JU_LOAD(*word) & bit;
}

static bool read_word(ju_walk *walk, uint64_t address, uint64_t *value) {
    return ju_walk_read(walk, address, walk->cpu->word_size, value) == JU_OK;
}

/* Code near the edge of its mapping is read as far as it goes, and the rest is zero. */
static bool read_code(const ju_walk *walk, uint64_t address, uint8_t code[JU_CODE_SAMPLE]) {
    enum { SMALLEST_PAGE = 4096 };
    size_t in_page = SMALLEST_PAGE - address % SMALLEST_PAGE;
    memset(code, 0, JU_CODE_SAMPLE);
    return !ju_walk_peek(walk, address, code, JU_CODE_SAMPLE) ||
           (in_page < JU_CODE_SAMPLE && !ju_walk_peek(walk, address, code, in_page));
}

static bool follows_call(const ju_walk *walk, uint64_t pc, ju_branch *call) {
    enum { LOWEST_CODE = 4096 };
    uint8_t bytes[JU_LONGEST_CALL] = {0};
    size_t in_page = (pc - 1) % LOWEST_CODE + 1;
    bool is_read = pc > LOWEST_CODE &&
                   (!ju_walk_peek(walk, pc - sizeof bytes, bytes, sizeof bytes) ||
                    (in_page < sizeof bytes &&
                     !ju_walk_peek(walk, pc - in_page, bytes + sizeof bytes - in_page, in_page)));
    return is_read && ju_ends_in_call(walk->cpu, bytes, pc, call) &&
           walk->space->is_executable(walk->space, pc - 1);
}

/* The function that a call entered, through a PLT stub if there is one, or 0 if it cannot be told.
 */
static uint64_t entry_of_call(const ju_walk *walk, ju_branch call) {
    uint8_t code[JU_CODE_SAMPLE];
    if (call.target && walk->cpu->call_pushes_return_address && read_code(walk, call.target, code))
        call.target_slot = ju_slot_of_stub(walk->cpu, code, call.target);
    uint64_t target = 0;
    if (!call.target_slot)
        return call.target;
    return ju_walk_peek(walk, call.target_slot, &target, walk->cpu->word_size) ? 0 : target;
}

static bool is_up_the_same_stack(const ju_walk *walk, uint64_t sp) {
    enum { LARGEST_FRAME = 1 << 23 }; /* where the stack's end is not known */
    uint64_t from = ju_walk_sp(walk);
    uint64_t top = ju_stack_holds(walk->stack, from) ? walk->stack.high
                   : ju_walk_is_local(walk) ? ju_find_stack_top(walk->thread, (uintptr_t)from)
                                            : 0;
    return sp >= from && sp % walk->cpu->word_size == 0 &&
           (top ? sp <= top : sp - from <= LARGEST_FRAME);
}

static JU_UNCHECKED_READS void arrive_for_guess(ju_walk *walk) {
    ju_arrive_inline(walk, false);
}

/* Other registers are unknown, but a rule that needs one gets its last value rather than none. */
static void move_to_candidate(ju_walk *walk, const candidate *caller) {
    const ju_cpu *cpu = walk->cpu;
    for (size_t i = 0; i < JU_COUNT(walk->known.bits); i++)
        walk->assumed.bits[i] |= walk->known.bits[i];
    walk->known = (ju_register_set){{0}};
    ju_set_add(&walk->known, cpu->sp);
    if (caller->knows_fp) {
        ju_set_add(&walk->known, cpu->fp);
        walk->registers.value[cpu->fp] = caller->fp;
    }
    walk->registers.pc = caller->pc;
    walk->registers.value[cpu->sp] = caller->sp;
    walk->location[cpu->sp] = walk->location[cpu->fp] = walk->pc_location = walk->context = 0;
    walk->pc_is_return = true;
}

/* On AArch64 the frame record, which fp points to, may be anywhere in its frame, so it gives only a
 * bound for the caller's sp. The caller's rule says where its own frame record is, and that gives
 * the sp. */
static void infer_sp_from_fp(ju_walk *trial, candidate *caller) {
    const ju_step_rule *rule = &trial->code.rule;
    if (caller->sp_is_exact || !caller->knows_fp || trial->status ||
        (rule->flags & (JU_STEP_GENERAL | JU_STEP_SIGRETURN)) ||
        rule->cfa_register != trial->cpu->sp || rule->fp_offset == rule->return_offset)
        return;
    uint64_t cfa = caller->fp - (uint64_t)(int64_t)rule->fp_offset;
    uint64_t sp = cfa - (uint64_t)(int64_t)rule->cfa_offset;
    if (is_up_the_same_stack(trial, sp)) {
        trial->registers.value[trial->cpu->sp] = caller->sp = sp;
        trial->cfa = cfa;
    }
}

/* The kernel and makecontext make up return addresses that no call comes before. */
static bool is_plausible_frame(const ju_walk *trial, ju_branch *call) {
    return !trial->pc_is_return || follows_call(trial, trial->registers.pc, call) ||
           (!trial->status && (trial->code.rule.flags & (JU_STEP_SIGNAL | JU_STEP_OUTERMOST)) &&
            trial->space->is_executable(trial->space, trial->registers.pc));
}

typedef enum evidence_needed { NOTHING_MORE, RULES_REACH_END } evidence_needed;

/* Tries the candidate on a copy of the walk. Where it has rules, they must lead to callers that are
 * plausible too. */
static JU_NOINLINE bool holds_up(const ju_walk *walk, candidate *caller, evidence_needed needed) {
    caller->pc = ju_strip_signature(walk, caller->pc);
    bool climbs = caller->sp > ju_walk_sp(walk) || !walk->pc_is_return;
    if (!caller->pc || !climbs || !is_up_the_same_stack(walk, caller->sp))
        return false;
    ju_walk trial = *walk;
    move_to_candidate(&trial, caller);
    arrive_for_guess(&trial);
    if (!is_plausible_frame(&trial, &caller->call) || (trial.status && needed != NOTHING_MORE))
        return false;
    caller->has_rules = !trial.status;
    infer_sp_from_fp(&trial, caller);
    for (unsigned i = 0; i < (needed == RULES_REACH_END ? FRAMES_TO_REACH_END : FRAMES_TO_CONFIRM);
         i++) {
        if (trial.code.rule.flags & JU_STEP_OUTERMOST)
            return true;
        if (trial.status)
            return needed != RULES_REACH_END || i >= FRAMES_TO_CONFIRM;
        ju_status status = ju_general_step(&trial);
        if (status)
            return status == JU_END ? needed != RULES_REACH_END : status == JU_ERR_NO_VALUE;
        arrive_for_guess(&trial);
        if (!is_plausible_frame(&trial, &(ju_branch){0}))
            return false;
    }
    return true;
}

static candidate with_same_fp(const ju_walk *walk, uint64_t pc, uint64_t sp) {
    return (candidate){.pc = pc,
                       .sp = sp,
                       .fp = walk->registers.value[walk->cpu->fp],
                       .knows_fp = ju_set_has(&walk->known, walk->cpu->fp),
                       .sp_is_exact = walk->cpu->frame_link.ends_frame};
}

static bool read_at_depth(ju_walk *walk, ju_frame_depth depth, candidate *caller) {
    uint64_t sp = ju_walk_sp(walk);
    *caller = with_same_fp(walk, 0, sp + depth.return_at + walk->cpu->word_size);
    return read_word(walk, sp + depth.return_at, &caller->pc) &&
           (depth.fp_at == depth.return_at || read_word(walk, sp + depth.fp_at, &caller->fp));
}

/* Finds the caller on the assumption that the function has only just been entered. */
static bool read_fresh_call(ju_walk *walk, candidate *caller) {
    if (walk->cpu->call_pushes_return_address)
        return read_at_depth(walk, (ju_frame_depth){0}, caller);
    *caller = with_same_fp(walk, 0, ju_walk_sp(walk));
    return ju_walk_register(walk, walk->cpu->return_column, &caller->pc) == JU_OK;
}

static bool has_rules_at(const ju_walk *walk, uint64_t address) {
    ju_code code;
    return ju_find_code(walk->space, address, &code) == JU_OK && !code.has_no_rules;
}

/* Whether a function that begins at `entry` can be the one that was interrupted. */
static bool can_hold_pc(const ju_walk *walk, uint64_t entry) {
    return walk->registers.pc - entry < LONGEST_FUNCTION && !has_rules_at(walk, entry);
}

/* A word near sp is the return address if the call before it entered a function whose prologue
 * leaves it just there. A return address between that entry and the pc is more often left over from
 * a call that the interrupted function has made itself than it is a sign of recursion. */
static bool guess_by_prologue(ju_walk *walk, candidate *caller) {
    uint32_t word = walk->cpu->word_size;
    for (uint32_t at = 0; at <= DEEPEST_PROLOGUE * word; at += word) {
        uint64_t pc;
        ju_branch call;
        uint8_t code[JU_CODE_SAMPLE];
        ju_frame_depth depth;
        if (!read_word(walk, ju_walk_sp(walk) + at, &pc))
            return false;
        uint64_t entry = follows_call(walk, pc, &call) ? entry_of_call(walk, call) : 0;
        bool is_between = entry < pc && pc <= walk->registers.pc;
        if (entry && !is_between && can_hold_pc(walk, entry) && read_code(walk, entry, code) &&
            ju_depth_from_prologue(walk->cpu, code, walk->registers.pc - entry, &depth) &&
            depth.return_at == at && read_at_depth(walk, depth, caller) &&
            holds_up(walk, caller, NOTHING_MORE))
            return true;
    }
    return false;
}

/* Once a function has made a call, the link register points into that function itself. */
static bool guess_by_link_register(ju_walk *walk, candidate *caller, const candidate *by_chain) {
    if (!read_fresh_call(walk, caller) ||
        (by_chain && by_chain->pc == ju_strip_signature(walk, caller->pc)) ||
        !holds_up(walk, caller, NOTHING_MORE))
        return false;
    uint64_t pc = walk->registers.pc;
    uint64_t entry = caller->call.target;
    return caller->has_rules || entry == pc || (caller->pc <= entry && can_hold_pc(walk, entry));
}

static bool guess_by_code(ju_walk *walk, candidate *caller, const candidate *by_chain) {
    uint8_t code[JU_CODE_SAMPLE];
    ju_frame_depth depth;
    /* A call through a bad pointer stops before the callee has done anything. */
    if (!walk->space->is_executable(walk->space, walk->registers.pc))
        return read_fresh_call(walk, caller) && holds_up(walk, caller, NOTHING_MORE);
    if (!walk->cpu->call_pushes_return_address)
        return guess_by_link_register(walk, caller, by_chain);
    return (read_code(walk, walk->registers.pc, code) &&
            ju_depth_from_next_code(walk->cpu, code, &depth) &&
            read_at_depth(walk, depth, caller) && holds_up(walk, caller, NOTHING_MORE)) ||
           guess_by_prologue(walk, caller);
}

static bool read_chain_link(ju_walk *walk, candidate *caller) {
    const ju_cpu *cpu = walk->cpu;
    uint64_t link = 0;
    *caller = (candidate){0};
    if (cpu->frame_link.is_back_chain ? !read_word(walk, ju_walk_sp(walk), &link)
                                      : ju_walk_register(walk, cpu->fp, &link) != JU_OK)
        return false;
    uint64_t next_at = link + (uint64_t)(int64_t)cpu->frame_link.next_at;
    *caller = (candidate){.sp = link + (uint64_t)cpu->frame_link.sp_at,
                          .fp = link, /* With a back chain, fp is a copy of sp if it is used. */
                          .knows_fp = true,
                          .sp_is_exact = cpu->frame_link.ends_frame};
    return is_up_the_same_stack(walk, next_at) &&
           read_word(walk, link + (uint64_t)(int64_t)cpu->frame_link.pc_at, &caller->pc) &&
           (cpu->frame_link.is_back_chain || read_word(walk, next_at, &caller->fp)) &&
           holds_up(walk, caller, NOTHING_MORE);
}

/* Where fp is an ordinary register it often points to a local variable, and the word beside that
 * may be a stale return address. So a caller that has no rules to check it by must itself lead on,
 * unless its call names the function that we are in. */
static JU_NOINLINE bool chain_goes_on(const ju_walk *walk, candidate caller) {
    enum { LINKS_TO_CONFIRM = 3 };
    ju_walk trial = *walk;
    for (unsigned i = 0; i < LINKS_TO_CONFIRM && !caller.has_rules; i++) {
        uint64_t entry = entry_of_call(&trial, caller.call);
        if (entry && can_hold_pc(&trial, entry))
            return true;
        move_to_candidate(&trial, &caller);
        if (!read_chain_link(&trial, &caller))
            return false;
    }
    return true;
}

/* Calls that have returned leave whole frames behind, whose rules lead to plausible callers. So if
 * they soon lead to code without rules, the chain must go on from there. */
static JU_NOINLINE bool chain_goes_on_after_rules(const ju_walk *walk, candidate caller) {
    ju_walk trial = *walk;
    move_to_candidate(&trial, &caller);
    arrive_for_guess(&trial);
    infer_sp_from_fp(&trial, &caller);
    for (unsigned i = 0; i < FRAMES_TO_CONFIRM && !trial.status; i++) {
        if ((trial.code.rule.flags & JU_STEP_OUTERMOST) || ju_general_step(&trial))
            return true;
        arrive_for_guess(&trial);
    }
    return !trial.status || read_chain_link(&trial, &caller);
}

/* Once a guess has found a chain, its later links need less proof. */
static bool guess_by_chain(ju_walk *walk, candidate *caller) {
    if (!read_chain_link(walk, caller))
        return false;
    if (!caller->has_rules)
        return chain_goes_on(walk, *caller);
    uint64_t entry = entry_of_call(walk, caller->call);
    return ju_rests_on_guess(walk) || (entry && can_hold_pc(walk, entry)) ||
           chain_goes_on_after_rules(walk, *caller);
}

/* A direct call to some other function shows that the word is stale. */
static bool guess_by_outcome(ju_walk *walk, candidate *caller) {
    if (!walk->cpu->call_pushes_return_address || !read_fresh_call(walk, caller) ||
        !holds_up(walk, caller, RULES_REACH_END))
        return false;
    uint64_t entry = entry_of_call(walk, caller->call);
    return !entry || !has_rules_at(walk, entry);
}

/* Whether the caller's rules find its frame where the back chain says that it is. */
static JU_NOINLINE bool agrees_with_back_chain(const ju_walk *walk, const candidate *caller) {
    uint64_t link;
    ju_walk trial = *walk;
    move_to_candidate(&trial, caller);
    arrive_for_guess(&trial);
    return !trial.status && read_word(&trial, caller->sp, &link) && link == trial.cfa;
}

/* With a back chain, a function stores its return address in its caller's frame, and only if it
 * makes calls. Until then that slot holds an earlier callee's, and the function may or may not have
 * a frame. The next link is sound in any case, so where there is doubt a frame is skipped. */
static JU_NOINLINE bool guess_by_back_chain(ju_walk *walk, candidate *caller) {
    candidate by_chain;
    bool has_chain = read_chain_link(walk, &by_chain);
    uint64_t link = by_chain.sp;
    if (guess_by_code(walk, caller, NULL)) {
        if (agrees_with_back_chain(walk, caller))
            return true;
        caller->sp = caller->fp = link;
        if (link && holds_up(walk, caller, NOTHING_MORE) &&
            (!caller->has_rules || agrees_with_back_chain(walk, caller)))
            return true;
    }
    uint64_t link_register = 0;
    ju_walk_register(walk, walk->cpu->return_column, &link_register);
    *caller = by_chain;
    if (has_chain && by_chain.pc == link_register)
        return true;
    if (!link || !is_up_the_same_stack(walk, link))
        return false;
    ju_walk trial = *walk;
    move_to_candidate(&trial, &by_chain);
    return read_chain_link(&trial, caller);
}

static bool find_caller(ju_walk *walk, candidate *caller) {
    if (walk->pc_is_return)
        return guess_by_chain(walk, caller);
    if (walk->cpu->frame_link.is_back_chain)
        return guess_by_back_chain(walk, caller);
    candidate by_chain;
    bool has_chain = guess_by_chain(walk, &by_chain);
    if (guess_by_code(walk, caller, has_chain ? &by_chain : NULL))
        return true;
    *caller = by_chain;
    return has_chain || guess_by_outcome(walk, caller);
}

JU_NOINLINE bool ju_guess_caller(ju_walk *walk) {
    candidate caller;
    if (!find_caller(walk, &caller) || ju_check_caller(walk, caller.pc, caller.sp, true))
        return false;
    move_to_candidate(walk, &caller);
    walk->guessing |= JU_HAS_GUESSED;
    walk->guessed_pc = caller.pc;
    walk->guessed_sp = caller.sp;
    unsigned bit;
    atomic_uint *word = word_for_pc((uintptr_t)caller.pc, &bit);
    if (ju_walk_is_local(walk) && !(JU_LOAD(*word) & bit))
        atomic_fetch_or_explicit(word, bit, memory_order_relaxed);
    return true;
}
