/* The text of a kernel, for CUDA and OpenCL alike. It is written in the macros of
 * kernels/schedule/loops.h, and instruction n's value is named vn. */
#include "daemon/compiler/emitter.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void put(struct emitter *e, const char *format, ...) {
    char piece[256];
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(piece, sizeof piece, format, arguments);
    va_end(arguments);

    e->depth -= piece[0] == '}';
    bool starts_line = e->length > 0 && e->text[e->length - 1] == '\n' && piece[0] != '\n';
    size_t indent = starts_line ? 4 * (size_t)e->depth : 0;
    if (e->length + indent + length >= e->capacity) {
        e->capacity = 2 * e->capacity + 4 * KIB;
        char *larger = ARENA_NEW(e->arena, char, e->capacity);
        e->text = e->length ? memcpy(larger, e->text, e->length) : larger;
    }
    e->length += (size_t)sprintf(e->text + e->length, "%*s%s", (int)indent, "", piece);
    e->depth += length >= 2 && strcmp(piece + length - 2, "{\n") == 0;
}

/* ---- Single instructions ---- */

/* Whether the instruction is a sum that a long loop would make inaccurate. */
static bool is_compensated(const struct emitter *e, const struct instruction *instruction) {
    return instruction->kind == INSTR_REDUCE && instruction->op == OP_add &&
           dtypes[instruction->dtype].kind >= KIND_FLOAT && !e->tiling->resident;
}

void put_value(struct emitter *e, int number, int user) {
    const struct instruction *instruction = instruction_at(e, number);
    put(e, "v%d%s%s", number, number == user && is_compensated(e, instruction) ? "_low" : "",
        instruction->inner                  ? "[u][l]"
        : instruction->kind == INSTR_SCALAR ? ""
                                            : "[r]");
}

/* Casts from integers go through the widest type of their sign. */
static gpuc_dtype cast_source(gpuc_dtype dtype) {
    return dtypes[dtype].kind < KIND_FLOAT && dtype != GPUC_UINT64 ? GPUC_INT64 : dtype;
}

/* A term of a sum of squares is not rounded by itself. Nothing can cancel in such a sum. */
static bool put_square_term(struct emitter *e, int number, const int *operands) {
    const struct instruction *term = instruction_at(e, operands[1]);
    bool is_square = term->kind == INSTR_APPLY &&
                     (term->op == OP_square ||
                      (term->op == OP_multiply && term->operands[0] == term->operands[1]));
    if (!is_square || dtypes[term->dtype].kind != KIND_FLOAT)
        return false;
    put(e, " = fma(");
    for (int factor = 0; factor < 2; factor++) {
        put_value(e, term->operands[0], number);
        put(e, ", ");
    }
    put_value(e, operands[0], number);
    put(e, ");\n");
    return true;
}

/* A cast, an op, or one term of a reduction, for one lane. */
static void put_operation(struct emitter *e, int number) {
    const struct instruction *instruction = instruction_at(e, number);
    int operands[OP_MAX_ARITY];
    memcpy(operands, instruction->operands, sizeof operands);
    if (instruction->kind == INSTR_REDUCE) {
        operands[1] = operands[0];
        operands[0] = number;
        if (e->tiling->is_ragged)
            put(e, "if (l < LIVE_LANES) ");
    }
    int last = operands[instruction->operand_count - 1];
    if (instruction->inner && !e->differs_by_lane[number])
        put(e, "AS_FIRST_LANE(v%d[u]) ", number);
    put_value(e, number, number);
    if (instruction->adds_a_term && put_square_term(e, number, operands))
        return;
    if (has_shared_divisor(e, instruction)) {
        put(e, " = %s_by(", ops[instruction->op].name);
        put_value(e, operands[0], number);
        put(e, ", d%d[r]);\n", number);
        return;
    }
    if (instruction->kind == INSTR_CAST)
        put(e, " = %s_from_%s(", type_of(e, number),
            dtypes[cast_source(instruction_at(e, last)->dtype)].kernel_name);
    else
        put(e, " = %s_%s(", ops[instruction->op].name, type_of(e, last));
    for (int i = 0; i < instruction->operand_count; i++) {
        put_value(e, operands[i], number);
        put(e, i + 1 < instruction->operand_count ? ", " : ");\n");
    }
}

static bool is_by_lane(const struct instruction *instruction) {
    return !instruction->access || looks_up(instruction);
}

static void put_instruction(struct emitter *e, int number) {
    const struct instruction *instruction = instruction_at(e, number);
    if (instruction->access)
        put_access(e, number);
    else if (instruction->kind == INSTR_PRODUCT)
        put(e, "PRODUCTS(%s, v%d[u]);\n", type_of(e, number), number);
    else if (instruction->kind == INSTR_LAST_PRODUCT)
        put(e, "GIVE_TERM(%s, v%d[u][l]);\n", type_of(e, number), instruction->operands[0]);
    else
        put_operation(e, number);
}

/* ---- Stages and passes ---- */

/* The outer values that the first `stage` passes make known. */
static void put_stage(struct emitter *e, int stage) {
    e->scope++;
    for (int i = 0; i < e->kernel->instruction_count; i++) {
        const struct instruction *instruction = instruction_at(e, i);
        if (instruction->inner || instruction->stage != stage || instruction->kind == INSTR_SCALAR)
            continue;
        if (instruction->kind == INSTR_REDUCE) {
            put(e, "TEAM_REDUCE(%s, %s_%s, v%d);\n", type_of(e, i), ops[instruction->op].name,
                type_of(e, i), i);
            continue;
        }
        if (instruction->kind != INSTR_STORE)
            put(e, "%s v%d[ROW_LANES];\n", type_of(e, i), i);
        if (is_by_lane(instruction))
            put(e, "EACH_ROW_LANE ");
        put_instruction(e, i);
    }
    for (int i = 0; i < e->kernel->instruction_count; i++) {
        const struct instruction *instruction = instruction_at(e, i);
        if (!has_shared_divisor(e, instruction) ||
            instruction_at(e, instruction->operands[1])->stage != stage)
            continue;
        put(e, "SHARE_DIVISOR(%s, d%d, ", type_of(e, i), i);
        put_value(e, instruction->operands[1], i);
        put(e, ");\n");
    }
}

static bool ends_in_pass(const struct instruction *instruction, int pass) {
    if (instruction->kind == INSTR_REDUCE)
        return instruction->stage == pass + 1;
    return writes_memory(instruction) && instruction->inner && instruction->stage == pass;
}

/* Marks what a pass must do: its reductions and stores, and the inner values that they lack. */
static bool *select_for_pass(struct emitter *e, int pass) {
    int count = e->kernel->instruction_count;
    bool *selected = ARENA_NEW(e->arena, bool, count);
    if (!e->tiling->resident)
        memset(e->computed, 0, (size_t)count * sizeof(bool));
    for (int i = count; i-- > 0;) {
        const struct instruction *instruction = instruction_at(e, i);
        selected[i] |= ends_in_pass(instruction, pass);
        e->computed[i] |= selected[i];
        for (int k = 0; selected[i] && k < instruction->operand_count; k++) {
            int operand = instruction->operands[k];
            selected[operand] |= instruction_at(e, operand)->inner && !e->computed[operand];
        }
    }
    return selected;
}

/* Loading, computing and storing have a loop each, so that all of a thread's loads are in flight
 * before the first is needed. A scan takes the whole team, and so cuts the computing in two. */
enum loop { LOOP_LOAD, LOOP_PRODUCT, LOOP_COMPUTE, LOOP_SCAN, LOOP_AFTER_SCAN, LOOP_STORE };

static enum loop loop_of(const struct emitter *e, int number) {
    const struct instruction *instruction = instruction_at(e, number);
    if (instruction->kind == INSTR_PRODUCT)
        return LOOP_PRODUCT;
    if (!is_by_lane(instruction))
        return instruction->kind == INSTR_STORE ? LOOP_STORE : LOOP_LOAD;
    return number < e->scan ? LOOP_COMPUTE : number == e->scan ? LOOP_SCAN : LOOP_AFTER_SCAN;
}

static void put_loop(struct emitter *e, const bool *selected, enum loop loop) {
    bool any = false, accesses = false, by_lane = loop == LOOP_COMPUTE || loop == LOOP_AFTER_SCAN;
    for (int i = 0; i < e->kernel->instruction_count; i++) {
        any |= selected[i] && loop_of(e, i) == loop;
        accesses |= selected[i] && loop_of(e, i) == loop && instruction_at(e, i)->access;
    }
    if (!any)
        return;
    e->scope++;
    bool is_held = e->tiling->is_snug && loop != LOOP_STORE;
    put(e, "%s%s {\n", is_held ? "EACH_HELD_ITEM" : "EACH_ITEM", by_lane ? " EACH_LANE" : "");
    if (accesses)
        put_point(e);
    for (int i = 0; i < e->kernel->instruction_count; i++)
        if (selected[i] && loop_of(e, i) == loop)
            put_instruction(e, i);
    put(e, "}\n");
}

static void put_step(struct emitter *e, const bool *selected, int pass) {
    int count = e->kernel->instruction_count;
    for (int i = 0; i < count; i++)
        if (selected[i] && !ends_in_pass(instruction_at(e, i), pass))
            put(e, "%s v%d[UNROLL][LANES];\n", type_of(e, i), i);
    put_loop(e, selected, LOOP_LOAD);
    if (e->kernel->schedule == SCHEDULE_SKINNY)
        put(e, "AWAIT_PRODUCTS();\n");
    put_loop(e, selected, LOOP_PRODUCT);
    put_loop(e, selected, LOOP_COMPUTE);
    if (e->scan < count && selected[e->scan]) {
        const struct instruction *scan = instruction_at(e, e->scan);
        put(e, "TEAM_SCAN(%s, %s_%s, v%d, v%d, v%d);\n", type_of(e, e->scan), ops[scan->op].name,
            type_of(e, e->scan), e->scan, scan->operands[0], scan->operands[1]);
        if (has_ledger(e->kernel, scan))
            put(e, "FOLLOW_EARLIER_PARTS(%s, %s_%s, v%d, v%d);\n", type_of(e, e->scan),
                ops[scan->op].name, type_of(e, e->scan), e->scan, scan->operands[1]);
    }
    put_loop(e, selected, LOOP_AFTER_SCAN);
    put_loop(e, selected, LOOP_STORE);
    for (int i = 0; i < count; i++)
        if (selected[i] && is_compensated(e, instruction_at(e, i)))
            put(e, "CARRY_SUM(%s, v%d);\n", type_of(e, i), i);
}

static void put_step_in(struct emitter *e, const char *loop, const char *first_line,
                        const bool *selected, int pass) {
    put(e, "%s {\n", loop);
    if (first_line)
        put(e, "%s;\n", first_line);
    put_step(e, selected, pass);
    put(e, "}\n");
}

static void put_pass(struct emitter *e, int pass) {
    const bool *selected = select_for_pass(e, pass);
    put(e, "\n");
    for (int i = 0; i < e->kernel->instruction_count; i++) {
        const struct instruction *instruction = instruction_at(e, i);
        if (selected[i] && (instruction->kind == INSTR_REDUCE || instruction->kind == INSTR_SCAN))
            put(e, "BEGIN_%s(%s, v%d, v%d);\n", i == e->scan ? "SCAN" : "FOLD", type_of(e, i), i,
                instruction->operands[1]);
        if (selected[i] && is_compensated(e, instruction))
            put(e, "BEGIN_FOLD(%s, v%d_low, v%d);\n", type_of(e, i), i, instruction->operands[1]);
    }
    put_staging(e);
    if (e->tiling->has_whole_steps) {
        put_step_in(e, "EACH_WHOLE_STEP", "WHOLE_STEP", selected, pass);
        if (kernel_has(e->kernel, INSTR_REDUCE))
            put_step_in(e, "EACH_STEP_LEFT", NULL, selected, pass);
        else
            put_step_in(e, "EACH_ITEM_LEFT", "SINGLE_ITEM", selected, pass);
    } else if (e->tiling->resident) {
        put_step(e, selected, pass);
    } else {
        put_step_in(e, "EACH_STEP", NULL, selected, pass);
    }
}

const char *emit_kernel(struct compiler *c, const struct kernel *kernel,
                        const struct tiling *tiling) {
    struct emitter e = {
        &c->scratch,
        kernel,
        tiling,
        .dialect = c->target->dialect,
        .scan = find_instruction(kernel, INSTR_SCAN),
        .computed = ARENA_NEW(&c->scratch, bool, kernel->instruction_count),
        .differs_by_lane = find_moving(
            c, kernel, tiling->crosses || tiling->lanes == 1 ? -1 : kernel_lane_axis(kernel)),
        .routes = find_routes(c, kernel, tiling->lanes, tiling->crosses),
        .fetched_in = ARENA_NEW(&c->scratch, int, kernel->instruction_count)};
    put_head(&e);
    put_row(&e);
    put_stage(&e, 0);
    for (int pass = 0; pass < kernel_passes(kernel); pass++) {
        put_pass(&e, pass);
        put_stage(&e, pass + 1);
    }
    if (kernel_has(kernel, INSTR_LAST_PRODUCT))
        put(&e, "MULTIPLY_LAST(%s);\n", type_of(&e, find_instruction(kernel, INSTR_LAST_PRODUCT)));
    for (int i = 0; i < kernel->instruction_count; i++)
        if (looks_up(instruction_at(&e, i)) && instruction_at(&e, i)->lookup.check >= 0)
            put(&e, "FAIL_JOB_IF_MISSED(p%d, %d);\n", i,
                lookup_word(kernel, instruction_at(&e, i)) + 2);
    while (e.depth > 0)
        put(&e, "}\n");
    return arena_copy(&c->plan->arena, e.text, e.length + 1);
}
