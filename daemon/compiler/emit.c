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
    int scan;       /* its instruction, or else past the last */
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

/* A bit for each type whose functions `dtype` needs. */
static unsigned types_for(gpuc_dtype dtype) {
    return 1U << GPUC_BOOL | 1U << dtype |
           1U << (dtype_is_half(dtype) ? GPUC_FLOAT32 : dtypes[dtype].part);
}

static void put_includes(struct emitter *e, enum dialect dialect, unsigned used) {
    static const char *const templates[] = {
        [KIND_BOOL] = "boolean", [KIND_UNSIGNED] = "integer", [KIND_SIGNED] = "integer",
        [KIND_FLOAT] = "float",  [KIND_COMPLEX] = "complex",
    };
    const char *language = dialect == DIALECT_CUDA ? "cuda" : "opencl";
    put(e, "#include \"dialect/%s.h\"\n#include \"dialect/%s_group.h\"\n", language, language);
    put(e, "#include \"scalar/common.h\"\n");
    for (int halves = 0; halves <= 1; halves++) /* The half types come last: they use float32. */
        for (gpuc_dtype dtype = 0; dtype < GPUC_DTYPE_COUNT; dtype++)
            if (used >> dtype & 1 && dtype_is_half(dtype) == halves)
                put(e, "#define T %s\n#include \"scalar/%s.h\"\n", dtypes[dtype].kernel_name,
                    halves ? "half" : templates[dtypes[dtype].kind]);
}

const char *emit_includes(struct compiler *c, gpuc_dtype dtype) {
    struct emitter e = {.arena = &c->scratch};
    put_includes(&e, c->target->dialect, types_for(dtype));
    return e.text;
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

static void put_skinny_tiling(struct emitter *e, const struct skinny_tiling *tiling) {
    const struct skinny *product = tiling->product;
    const struct {
        const char *name;
        int64_t value;
    } constants[] = {
        {"FACTOR_BYTES", (int64_t)dtypes[product->dtype].size},
        {"RESULTS", tiling->results},
        {"JOBS", tiling->jobs},
        {"VECTORS", tiling->vectors},
        {"ITEMS", tiling->items},
        {"STRETCH", tiling->stretch},
        {"IS_ACROSS", tiling->is_across},
        {"MATRIX_IS_PACKED", tiling->matrix_is_packed},
        {"VECTORS_ARE_PACKED", tiling->vectors_are_packed},
        {"STREAMS", tiling->streams},
        {"IS_SHORT", tiling->is_short},
        {"IS_LONG", tiling->is_long},
        {"IS_BY_VECTOR", product->is_by_vector},
        {"IS_ONE_ROUND", tiling->is_one_round},
    };
    put(e, "#define FACTOR %s\n", dtypes[product->dtype].kernel_name);
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        put(e, "#define %s %d\n", constants[i].name, (int)constants[i].value);
}

static void put_head(struct emitter *e, enum dialect dialect) {
    static const char *const skeletons[] = {[SCHEDULE_MAP] = "map",
                                            [SCHEDULE_ROW] = "row",
                                            [SCHEDULE_COLUMN] = "column",
                                            [SCHEDULE_SKINNY] = "skinny"};
    int bits = needs_wide_index(e->kernel) ? 64 : 32;
    unsigned used = 0;
    for (int i = 0; i < e->kernel->instruction_count; i++)
        used |= types_for(instruction_at(e, i)->dtype);
    put_includes(e, dialect, used);
    put(e, "\ntypedef i%d idx;\ntypedef u%d uidx;\n", bits, bits);
    put(e, "#define GROUP_SIZE %d\n#define TEAM %d\n#define LANES %d\n#define UNROLL %d\n",
        e->tiling->group_size, e->tiling->team, e->tiling->lanes, e->tiling->unroll);
    if (e->kernel->schedule == SCHEDULE_SKINNY)
        put_skinny_tiling(e, &e->tiling->skinny);
    put(e, "#include \"schedule/%s.h\"\n\n", skeletons[e->kernel->schedule]);
}

static void put_opening(struct emitter *e) {
    const struct kernel *kernel = e->kernel;
    put(e, "KERNEL(");
    for (int i = 0; i < kernel->instruction_count; i++)
        if (touches_memory(instruction_at(e, i)))
            put(e, " SLAB(%d)", i);
        else if (instruction_at(e, i)->product)
            put(e, " SLAB(_matrix) SLAB(_vectors)");
    put(e, " ) {\n");
    if (kernel->schedule == SCHEDULE_SKINNY) {
        put(e, "BEGIN_PRODUCT(%d);\n",
            instruction_at(e, find_instruction(kernel, INSTR_PRODUCT))->word);
        put(e, "EACH_ROUND {\n");
        put(e, "BEGIN_ROUND();\n");
    } else {
        put(e, "BEGIN_KERNEL(WORD(%d), WORD(%d), WORD(%d));\n", WORD_ROWS, WORD_LENGTH, WORD_SPAN);
    }
}

static void put_arguments(struct emitter *e) {
    const struct kernel *kernel = e->kernel;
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
        if (looks_up(instruction))
            put(e, "const struct lookup p%d_in = LOOKUP(%d);\n", i, word + 1);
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

/* Where an access is for a thread's first lane. */
static void put_address(struct emitter *e, int number) {
    const int64_t *strides = instruction_at(e, number)->access->strides;
    int terms = 0;
    put(e, "p%d", number);
    for (int axis = 0; axis < e->kernel->rank; axis++) {
        if (strides[axis] != 0)
            put(e, terms++ ? " + i%d" : " + (i%d", axis);
        if (!stride_is_literal(strides[axis]))
            put(e, " * p%d_s%d", number, axis);
    }
    if (terms)
        put(e, ")");
}

static void put_lane_stride(struct emitter *e, int number) {
    int axis = kernel_lane_axis(e->kernel);
    int64_t stride = axis < 0 ? 0 : instruction_at(e, number)->access->strides[axis];
    if (stride_is_literal(stride))
        put(e, "%d", (int)stride);
    else
        put(e, "p%d_s%d", number, axis);
}

/* A load, store or index, for all of a thread's lanes. */
static void put_access(struct emitter *e, int number) {
    static const char *const verbs[] = {
        [INSTR_LOAD] = "LOAD", [INSTR_INDEX] = "COUNT", [INSTR_STORE] = "STORE"};
    const struct instruction *instruction = instruction_at(e, number);
    bool stores = instruction->kind == INSTR_STORE, packed = is_packed(e, instruction);
    put(e, "%s%s(%s, v%d%s, ", verbs[instruction->kind], packed ? "_PACKED" : "",
        type_of(e, number), stores ? instruction->operands[0] : number,
        instruction->inner ? "[u]" : "");
    put_address(e, number);
    if (stores && !instruction->inner)
        put(e, " + me.part * me.rows");
    if (!packed) {
        put(e, ", ");
        put_lane_stride(e, number);
    }
    put(e, ");\n");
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

/* A gather or scatter, for one lane. */
static void put_lookup(struct emitter *e, int number) {
    const struct instruction *instruction = instruction_at(e, number);
    if (instruction->kind == INSTR_GATHER) {
        put(e, "GATHER(%s, ", type_of(e, number));
        put_value(e, number, number);
    } else {
        put(e, "SCATTER(%s, ", ops[instruction->op].name);
        put_value(e, instruction->operands[1], number);
    }
    put(e, ", ");
    put_address(e, number);
    put(e, instruction->inner ? " + l * " : " + r * ");
    put_lane_stride(e, number);
    put(e, ", p%d_in, ", number);
    put_value(e, instruction->operands[0], number);
    if (instruction->lookup.check >= 0) {
        put(e, ", FAIL_JOB(p%d_in));\n", number);
    } else if (instruction->kind == INSTR_GATHER) {
        put(e, ", ");
        put_value(e, number, number);
        put(e, " = ");
        put_value(e, instruction->operands[1], number);
        put(e, ");\n");
    } else {
        put(e, ", DROP);\n");
    }
}

static bool is_by_lane(const struct instruction *instruction) {
    return !instruction->access || looks_up(instruction);
}

static void put_instruction(struct emitter *e, int number) {
    if (looks_up(instruction_at(e, number)))
        put_lookup(e, number);
    else if (instruction_at(e, number)->access)
        put_access(e, number);
    else if (instruction_at(e, number)->product)
        put(e, "PRODUCTS(v%d[u]);\n", number);
    else
        put_operation(e, number);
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
        if (is_by_lane(instruction))
            put(e, "EACH_ROW_LANE ");
        put_instruction(e, i);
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
    if (instruction->product)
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
    put(e, by_lane ? "EACH_ITEM EACH_LANE {\n" : "EACH_ITEM {\n");
    if (accesses)
        put_coordinates(e, "POINT", e->kernel->outer_rank, e->kernel->rank);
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
    if (e->scan < count) {
        const struct instruction *scan = instruction_at(e, e->scan);
        put(e, "TEAM_SCAN(%s, %s_%s, v%d, v%d, v%d);\n", type_of(e, e->scan), ops[scan->op].name,
            type_of(e, e->scan), e->scan, scan->operands[0], scan->operands[1]);
    }
    put_loop(e, selected, LOOP_AFTER_SCAN);
    put_loop(e, selected, LOOP_STORE);
    for (int i = 0; i < count; i++)
        if (selected[i] && is_compensated(e, instruction_at(e, i)))
            put(e, "CARRY_SUM(%s, v%d);\n", type_of(e, i), i);
}

static void put_pass(struct emitter *e, int pass) {
    const bool *selected = select_for_pass(e, pass);
    put(e, "\n");
    for (int i = 0; i < e->kernel->instruction_count; i++) {
        const struct instruction *instruction = instruction_at(e, i);
        if (selected[i] && (instruction->kind == INSTR_REDUCE || instruction->kind == INSTR_SCAN))
            put(e, "BEGIN_FOLD(%s, v%d%s, v%d);\n", type_of(e, i), i, i == e->scan ? "_carry" : "",
                instruction->operands[1]);
        if (selected[i] && is_compensated(e, instruction))
            put(e, "BEGIN_FOLD(%s, v%d_low, v%d);\n", type_of(e, i), i, instruction->operands[1]);
    }
    if (!e->tiling->resident)
        put(e, "EACH_STEP {\n");
    put_step(e, selected, pass);
    if (!e->tiling->resident)
        put(e, "}\n");
}

const char *emit_kernel(struct compiler *c, const struct kernel *kernel,
                        const struct tiling *tiling) {
    struct emitter e = {&c->scratch, kernel, tiling, .scan = find_instruction(kernel, INSTR_SCAN),
                        .computed = ARENA_NEW(&c->scratch, bool, kernel->instruction_count)};
    put_head(&e, c->target->dialect);
    put_opening(&e);
    put_arguments(&e);
    put_coordinates(&e, "me.row", 0, kernel->outer_rank);
    put_stage(&e, 0);
    for (int pass = 0; pass < kernel_passes(kernel); pass++) {
        put_pass(&e, pass);
        put_stage(&e, pass + 1);
    }
    while (e.depth > 0)
        put(&e, "}\n");
    return arena_copy(&c->plan->arena, e.text, e.length + 1);
}
