/* The text of a kernel, for CUDA and OpenCL alike. It is written in the macros of
 * kernels/schedule/loops.h, and instruction n's value is named vn. */
#include "daemon/compiler/passes.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Room below 2^31 for threads that step past the end before they test it. */
#define NARROW_INDEX_LIMIT (INT32_MAX - (1 << 20))

struct emitter {
    struct arena *arena;
    const struct kernel *kernel;
    const struct tiling *tiling;
    char *text;
    size_t length, capacity;
    int depth;
    bool *computed; /* the inner values that are in scope */
};

/* Appends text, indenting each line by the braces that are open. */
PRINTF_LIKE(2) static void put(struct emitter *e, const char *format, ...) {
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

static const struct instruction *instruction_at(const struct emitter *e, int number) {
    return &e->kernel->instructions[number];
}

static const char *type_of(const struct emitter *e, int number) {
    return dtypes[instruction_at(e, number)->dtype].kernel_name;
}

/* ---- The head: types, tiling and what comes from the argument table ---- */

static void put_types(struct emitter *e) {
    static const char *const templates[] = {
        [KIND_BOOL] = "boolean", [KIND_UNSIGNED] = "integer", [KIND_SIGNED] = "integer",
        [KIND_FLOAT] = "float",  [KIND_COMPLEX] = "complex",
    };
    unsigned used = 1U << GPUC_BOOL;
    for (int i = 0; i < e->kernel->instruction_count; i++) {
        gpuc_dtype dtype = instruction_at(e, i)->dtype;
        used |= 1U << dtype | 1U << (dtype_is_half(dtype) ? GPUC_FLOAT32 : dtypes[dtype].part);
    }
    put(e, "#include \"scalar/common.h\"\n");
    for (int halves = 0; halves <= 1; halves++) /* The half types come last: they use float32. */
        for (gpuc_dtype dtype = 0; dtype < GPUC_DTYPE_COUNT; dtype++)
            if (used >> dtype & 1 && dtype_is_half(dtype) == halves)
                put(e, "#define T %s\n#include \"scalar/%s.h\"\n", dtypes[dtype].kernel_name,
                    halves ? "half" : templates[dtypes[dtype].kind]);
}

static bool needs_wide_index(const struct kernel *kernel) {
    int64_t reach = max64(kernel->rows * kernel->splits, kernel->length + kernel->span);
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct access *access = kernel->instructions[i].access;
        int64_t travel = 0;
        for (int axis = 0; access && axis < kernel->rank; axis++)
            travel += llabs(access->strides[axis]) * kernel->extents[axis];
        reach = max64(reach, travel);
    }
    return reach > NARROW_INDEX_LIMIT;
}

static void put_head(struct emitter *e, enum dialect dialect) {
    static const char *const skeletons[] = {
        [SCHEDULE_MAP] = "map", [SCHEDULE_ROW] = "row", [SCHEDULE_COLUMN] = "column"};
    const char *language = dialect == DIALECT_CUDA ? "cuda" : "opencl";
    int bits = needs_wide_index(e->kernel) ? 64 : 32;
    put(e, "#include \"dialect/%s.h\"\n#include \"dialect/%s_group.h\"\n", language, language);
    put_types(e);
    put(e, "\ntypedef i%d idx;\ntypedef u%d uidx;\n", bits, bits);
    put(e, "#define GROUP_SIZE %d\n#define TEAM %d\n#define LANES %d\n#define UNROLL %d\n",
        e->tiling->group_size, e->tiling->team, e->tiling->lanes, e->tiling->unroll);
    put(e, "#include \"schedule/%s.h\"\n\n", skeletons[e->kernel->schedule]);
}

static void put_arguments(struct emitter *e) {
    const struct kernel *kernel = e->kernel;
    put(e, "KERNEL(");
    for (int i = 0; i < kernel->instruction_count; i++)
        if (touches_memory(instruction_at(e, i)))
            put(e, " SLAB(%d)", i);
    put(e, " ) {\n");
    put(e, "BEGIN_KERNEL(WORD(%d), WORD(%d), WORD(%d));\n", WORD_ROWS, WORD_LENGTH, WORD_SPAN);
    for (int axis = 1; axis < kernel->rank; axis++)
        if (axis != kernel->outer_rank)
            put(e, "const idx n%d = WORD(%d);\n", axis, WORD_EXTENTS + axis);

    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = instruction_at(e, i);
        const char *type = type_of(e, i);
        int word = instruction->word;
        if (instruction->kind == INSTR_SCALAR)
            put(e, "const %s v%d = SCALAR(%s, %d);\n", type, i, type, word);
        else if (instruction->kind == INSTR_INDEX)
            put(e, "const i64 p%d = SCALAR(i64, %d);\n", i, word);
        else if (instruction->access)
            put(e, "GLOBAL %s *const p%d = ADDRESS(%s, %d, %d);\n", type, i, type, i, word);
        for (int axis = 0; instruction->access && axis < kernel->rank; axis++)
            if (!stride_is_literal(instruction->access->strides[axis]))
                put(e, "const idx p%d_s%d = WORD(%d);\n", i, axis, ++word);
    }
}

/* ---- Single instructions ---- */

/* Names the coordinates of `position` along the axes from `first` up to `end`. */
static void put_coordinates(struct emitter *e, const char *position, int first, int end) {
    if (first < end)
        put(e, "idx i%d = %s;\n", first, position);
    for (int axis = end - 1; axis > first; axis--)
        put(e, "const idx i%d = peel(&i%d, n%d);\n", axis, first, axis);
}

static bool is_packed(const struct emitter *e, const struct instruction *instruction) {
    const struct access *access = instruction->access;
    int lanes = e->tiling->lanes, lane_axis = kernel_lane_axis(e->kernel);
    bool packed = lanes > 1 && touches_memory(instruction) && access->offset % lanes == 0;
    for (int axis = 0; axis < e->kernel->rank; axis++)
        packed &=
            axis == lane_axis ? access->strides[axis] == 1 : access->strides[axis] % lanes == 0;
    return packed;
}

/* A load, store or index, for all of a thread's lanes. */
static void put_access(struct emitter *e, int number) {
    static const char *const verbs[] = {
        [INSTR_LOAD] = "LOAD", [INSTR_INDEX] = "COUNT", [INSTR_STORE] = "STORE"};
    const struct instruction *instruction = instruction_at(e, number);
    const int64_t *strides = instruction->access->strides;
    bool stores = instruction->kind == INSTR_STORE, packed = is_packed(e, instruction);
    put(e, "%s%s(%s, v%d%s, p%d + (0", verbs[instruction->kind], packed ? "_PACKED" : "",
        type_of(e, number), stores ? instruction->operands[0] : number,
        instruction->inner ? "[u]" : "", number);
    for (int axis = 0; axis < e->kernel->rank; axis++) {
        if (strides[axis] != 0)
            put(e, " + i%d", axis);
        if (!stride_is_literal(strides[axis]))
            put(e, " * p%d_s%d", number, axis);
    }
    put(e, stores && !instruction->inner ? " + me.part * me.rows)" : ")");

    int axis = kernel_lane_axis(e->kernel);
    if (packed)
        put(e, ");\n");
    else if (axis < 0 || stride_is_literal(strides[axis]))
        put(e, ", %d);\n", axis >= 0 && strides[axis] == 1);
    else
        put(e, ", p%d_s%d);\n", number, axis);
}

/* Whether the instruction is a sum that a long loop would make inaccurate. */
static bool is_compensated(const struct emitter *e, const struct instruction *instruction) {
    return instruction->kind == INSTR_REDUCE && instruction->op == OP_add &&
           dtypes[instruction->dtype].kind >= KIND_FLOAT && !e->tiling->resident;
}

static void put_value(struct emitter *e, int number, int user) {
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

/* A cast, an op, or one term of a reduction, for one lane. */
static void put_operation(struct emitter *e, int number) {
    const struct instruction *instruction = instruction_at(e, number);
    int operands[OP_MAX_ARITY];
    memcpy(operands, instruction->operands, sizeof operands);
    if (instruction->kind == INSTR_REDUCE) {
        operands[1] = operands[0];
        operands[0] = number;
    }
    int last = operands[instruction->operand_count - 1];
    put_value(e, number, number);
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

/* ---- Stages and passes ---- */

/* The outer values that the first `stage` passes make known. */
static void put_stage(struct emitter *e, int stage) {
    for (int i = 0; i < e->kernel->instruction_count; i++) {
        const struct instruction *instruction = instruction_at(e, i);
        if (instruction->inner || instruction->stage != stage || instruction->kind == INSTR_SCALAR)
            continue;
        if (instruction->kind == INSTR_REDUCE) {
            put(e, "TEAM_REDUCE(%s, %s_%s, v%d);\n", type_of(e, i), ops[instruction->op].name,
                type_of(e, i), i);
            continue;
        }
        if (instruction->kind == INSTR_STORE)
            put(e, "if (me.leads) ");
        else
            put(e, "%s v%d[ROW_LANES];\n", type_of(e, i), i);
        if (instruction->access) {
            put_access(e, i);
        } else {
            put(e, "EACH_ROW_LANE ");
            put_operation(e, i);
        }
    }
}

static bool ends_in_pass(const struct instruction *instruction, int pass) {
    if (instruction->kind == INSTR_REDUCE)
        return instruction->stage == pass + 1;
    return instruction->kind == INSTR_STORE && instruction->inner && instruction->stage == pass;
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

static void put_selected(struct emitter *e, const bool *selected, unsigned kinds) {
    for (int i = 0; i < e->kernel->instruction_count; i++) {
        if (!selected[i] || !(kinds >> instruction_at(e, i)->kind & 1))
            continue;
        if (instruction_at(e, i)->access)
            put_access(e, i);
        else
            put_operation(e, i);
    }
}

/* One loop over a thread's items. Loading, computing and storing have a loop each, so that all the
 * loads are in flight before the first is needed. */
static void put_loop(struct emitter *e, const bool *selected, unsigned kinds) {
    bool any = false, by_lane = kinds >> INSTR_APPLY & 1;
    for (int i = 0; i < e->kernel->instruction_count; i++)
        any |= selected[i] && kinds >> instruction_at(e, i)->kind & 1;
    if (!any)
        return;
    put(e, by_lane ? "EACH_ITEM EACH_LANE {\n" : "EACH_ITEM {\n");
    if (!by_lane)
        put_coordinates(e, "POINT", e->kernel->outer_rank, e->kernel->rank);
    put_selected(e, selected, kinds);
    put(e, "}\n");
}

static void put_pass(struct emitter *e, int pass) {
    const bool *selected = select_for_pass(e, pass);
    int count = e->kernel->instruction_count;
    put(e, "\n");
    for (int i = 0; i < count; i++) {
        if (selected[i] && instruction_at(e, i)->kind == INSTR_REDUCE) {
            put(e, "%s v%d[ROW_LANES];\n", type_of(e, i), i);
            put(e, "EACH_ROW_LANE v%d[r] = v%d;\n", i, instruction_at(e, i)->operands[1]);
        }
        if (selected[i] && is_compensated(e, instruction_at(e, i)))
            put(e, "BEGIN_SUM(%s, v%d);\n", type_of(e, i), i);
    }
    if (!e->tiling->resident)
        put(e, "EACH_STEP {\n");
    for (int i = 0; i < count; i++)
        if (selected[i] && !ends_in_pass(instruction_at(e, i), pass))
            put(e, "%s v%d[UNROLL][LANES];\n", type_of(e, i), i);
    put_loop(e, selected, 1U << INSTR_LOAD | 1U << INSTR_INDEX);
    put_loop(e, selected, 1U << INSTR_CAST | 1U << INSTR_APPLY | 1U << INSTR_REDUCE);
    put_loop(e, selected, 1U << INSTR_STORE);
    for (int i = 0; i < count; i++)
        if (selected[i] && is_compensated(e, instruction_at(e, i)))
            put(e, "CARRY_SUM(%s, v%d);\n", type_of(e, i), i);
    if (!e->tiling->resident)
        put(e, "}\n");
}

const char *emit_kernel(struct compiler *c, const struct kernel *kernel,
                        const struct tiling *tiling) {
    struct emitter e = {&c->scratch, kernel, tiling,
                        .computed = ARENA_NEW(&c->scratch, bool, kernel->instruction_count)};
    put_head(&e, c->target->dialect);
    put_arguments(&e);
    put_coordinates(&e, "me.row", 0, kernel->outer_rank);
    put_stage(&e, 0);
    for (int pass = 0; pass < kernel_passes(kernel); pass++) {
        put_pass(&e, pass);
        put_stage(&e, pass + 1);
    }
    put(&e, "}\n");
    return arena_copy(&c->plan->arena, e.text, e.length + 1);
}
