#include "daemon/device/host/program.h"

#include "daemon/device/host/lookups.h"
#include "daemon/device/host/simd.h"

/* Values are kept for later passes while they fit the second-level cache, and else recomputed. */
#define KEPT_BYTES (768 * KIB)
/* A result of this size would leave the last cache before it is read, and push all else out. */
#define UNCACHED_BYTES (12 * MIB)
/* Of several passes over a band of up to this many tiles, all prefetch the next band. */
#define SHORT_BAND 16

/* What is known of a value only while the program is built. */
struct note {
    int spread;   /* its spread form, or 0 */
    int last_use; /* the last value that it is an operand of */
    bool has_one_use;
    bool needed;  /* in the pass being planned */
    bool is_made; /* in some pass */
    bool shares_home;
};

struct builder {
    struct program *program;
    struct arena *arena;
    struct note *notes;
    size_t kept_bytes;
};

static size_t tile_bytes(const struct tiling *tiling, bool inner, size_t size) {
    return round_up((size_t)(tiling->rows * (inner ? tiling->points : 1)), LANES) * size;
}

static size_t value_bytes(const struct tiling *tiling, const struct value *value) {
    if (value->kind == ACTION_SCATTER) /* Its lanes are offsets. */
        return tile_bytes(tiling, value->inner, sizeof(int64_t));
    if (value->kind == ACTION_STORE) /* The lines of a panel fall in different sets of the cache. */
        return tile_bytes(tiling, value->inner, value->size) | CACHE_LINE;
    return value->uniform ? LANES * value->size : tile_bytes(tiling, value->inner, value->size);
}

static bool is_steady(const struct program *program, const struct value *value) {
    if (value->kind == ACTION_FETCH)
        return !value->instruction->access || tiling_repeats(&program->tiling, value->instruction);
    bool steady = value->kind == ACTION_COMPUTE || value->kind == ACTION_SPREAD;
    for (int i = 0; i < value->operand_count; i++)
        steady &= program->values[value->operands[i]].steady;
    return steady;
}

static int add_value(struct builder *builder, struct value value) {
    struct program *program = builder->program;
    value.uniform = value.axes == 0;
    value.steady = is_steady(program, &value);
    value.pitch = value_bytes(&program->tiling, &value);
    for (int i = 0; i < value.operand_count; i++)
        builder->notes[value.operands[i]].last_use = program->value_count;
    program->values[program->value_count] = value;
    return program->value_count++;
}

/* A form of the value that an inner one can use. */
static int as_inner(struct builder *builder, int index) {
    const struct value *outer = &builder->program->values[index];
    if (outer->inner || outer->uniform)
        return index;
    if (!builder->notes[index].spread)
        builder->notes[index].spread = add_value(builder, (struct value){
                                                              .instruction = outer->instruction,
                                                              .kind = ACTION_SPREAD,
                                                              .operands = {index},
                                                              .operand_count = 1,
                                                              .size = outer->size,
                                                              .inner = true,
                                                              .axes = outer->axes,
                                                          });
    return builder->notes[index].spread;
}

/* Decides how a value is made, given its instruction and operands. False if it cannot be. */
static bool choose_action(const struct program *program, struct value *value) {
    const struct instruction *instruction = value->instruction;
    const struct tiling *tiling = &program->tiling;
    value->axes = instruction->access ? tiling_moving_axes(tiling, instruction) : 0;
    for (int i = 0; i < value->operand_count; i++)
        value->axes |= program->values[value->operands[i]].axes;

    switch (instruction->kind) {
    case INSTR_LOAD:
    case INSTR_INDEX:
    case INSTR_SCALAR:
        value->kind = ACTION_FETCH;
        return true;
    case INSTR_CAST:
    case INSTR_APPLY: {
        int last = instruction->operands[instruction->operand_count - 1];
        gpuc_dtype from = tiling->kernel->instructions[last].dtype;
        value->kind = ACTION_COMPUTE;
        value->loop = instruction->kind == INSTR_CAST ? loop_for_cast(instruction->dtype, from)
                                                      : loop_for_op(instruction->op, from);
        return value->loop;
    }
    case INSTR_REDUCE:
        value->kind = ACTION_TOTAL;
        value->axes = tiling->rows == 1 ? 0 : (1U << tiling->kernel->outer_rank) - 1;
        value->fold = fold_for_op(instruction->op, instruction->dtype);
        return value->fold;
    case INSTR_SCAN:
        value->kind = ACTION_SCAN;
        value->axes = EVERY_AXIS;
        value->scan = scan_for_op(instruction->op, instruction->dtype, tiling->across);
        return value->scan;
    case INSTR_PRODUCT: /* only for devices that compile */
    case INSTR_LAST_PRODUCT:
        return false;
    case INSTR_GATHER:
        value->kind = ACTION_GATHER;
        return true;
    case INSTR_SCATTER:
        value->kind = ACTION_SCATTER;
        value->axes = EVERY_AXIS;
        return true;
    case INSTR_STORE:
        value->kind = ACTION_STORE;
        value->size = program->values[value->operands[0]].size;
        value->skips_cache = tiling->kernel->rows * (value->inner ? tiling->kernel->length : 1) >=
                             (int64_t)(UNCACHED_BYTES / value->size);
        return true;
    }
    return false;
}

static bool applies(const struct value *value, enum op op) {
    return value->kind == ACTION_COMPUTE && value->inner &&
           value->instruction->kind == INSTR_APPLY && value->instruction->op == op;
}

static bool is_constant(const struct instruction *instruction, uint64_t bits) {
    return instruction->kind == INSTR_SCALAR && instruction->scalar < 0 &&
           instruction->constant[0] == bits;
}

/* Lets a sum of products multiply as it reads, so that its loads overlap its additions. */
static void absorb_terms(const struct program *program, struct value *sum) {
    const struct value *product = &program->values[sum->operands[0]];
    if (sum->instruction->op != OP_add || !applies(product, OP_multiply))
        return;
    bool has_uniform = program->values[product->operands[0]].uniform ||
                       program->values[product->operands[1]].uniform;
    if (program->tiling.across ? program->tiling.points > 1 : has_uniform)
        return;
    sum->products = fold_for_products(sum->instruction->dtype);
    if (sum->products) {
        sum->operands[0] = product->operands[0];
        sum->operands[FACTOR] = product->operands[1];
        sum->operand_count = FACTOR + 1;
    }
}

/* Makes one loop of an addition and a product that nothing else uses. */
static void absorb_product(const struct builder *builder, struct value *sum) {
    const struct products *products = fold_for_products(sum->instruction->dtype);
    for (int k = 1; k >= 0 && products; k--) {
        const struct value *product = &builder->program->values[sum->operands[k]];
        if (applies(product, OP_multiply) && builder->notes[sum->operands[k]].has_one_use) {
            sum->operands[2] = sum->operands[!k];
            sum->operands[0] = product->operands[0];
            sum->operands[1] = product->operands[1];
            sum->operand_count = 3;
            sum->loop = products->multiply_add;
            return;
        }
    }
}

/* Lets a gather along two axes work out a line's positions once, and move them from line to line.
 */
static void absorb_displacement(const struct program *program, struct value *gather) {
    const struct value *sum = &program->values[gather->operands[0]];
    for (int k = 0; k < 2 && applies(sum, OP_add) && sum->operand_count == 2 && !sum->steady; k++) {
        if (!program->values[sum->operands[k]].steady ||
            !program->values[sum->operands[!k]].uniform)
            continue;
        gather->operands[0] = sum->operands[k];
        if (gather->operand_count == 1)
            gather->operands[1] = gather->operands[0];
        gather->operands[DISPLACEMENT] = sum->operands[!k];
        gather->operand_count = DISPLACEMENT + 1;
        gather->is_displaced = true;
        return;
    }
}

/* Whether its lanes rise along each row of a tile, and stay below INT64_MAX. */
static bool is_rising(const struct program *program, const struct value *value) {
    const struct kernel *kernel = program->tiling.kernel;
    return value->kind == ACTION_FETCH && value->instruction->kind == INSTR_INDEX &&
           !value->uniform && kernel->rank == kernel->outer_rank + 1 &&
           value->instruction->access->strides[kernel->rank - 1] > 0;
}

/* Lets the least position that meets a condition, as in argmax, be found by a search. */
static void absorb_condition(const struct program *program, struct value *least) {
    const struct value *choice = &program->values[least->operands[0]];
    if (least->instruction->op != OP_minimum || program->tiling.across ||
        !applies(choice, OP_where))
        return;
    const struct instruction *otherwise = program->values[choice->operands[2]].instruction;
    const struct value *condition = &program->values[choice->operands[0]];
    bool has_ones = !condition->uniform && condition->kind == ACTION_COMPUTE;
    if (!has_ones || !is_rising(program, &program->values[choice->operands[1]]) ||
        least->instruction->dtype != GPUC_INT64 || !is_constant(otherwise, INT64_MAX))
        return;
    least->operands[0] = choice->operands[1];
    least->operands[CONDITION] = choice->operands[0];
    least->operand_count = CONDITION + 1;
    least->finds_first = true;
}

/* The operand of a value that only makes a client's bools 0 or 1, or else the value itself. */
static int as_given(const struct program *program, int index) {
    const struct value *test = &program->values[index];
    if (!applies(test, OP_not_equal))
        return index;
    const struct instruction *zero = program->values[test->operands[1]].instruction;
    return zero->dtype == GPUC_BOOL && is_constant(zero, false) ? test->operands[0] : index;
}

/* Loops take any byte for true, and so do the folds of `any` and `all`. */
static void absorb_truths(const struct program *program, struct value *value) {
    enum op op = value->instruction->op;
    if (value->kind == ACTION_COMPUTE ||
        (value->kind == ACTION_TOTAL && (op == OP_maximum || op == OP_minimum)))
        for (int k = 0; k < value->operand_count; k++)
            value->operands[k] = as_given(program, value->operands[k]);
}

static int *count_uses(const struct kernel *kernel, struct arena *arena) {
    int *uses = ARENA_NEW(arena, int, (size_t)kernel->instruction_count);
    for (int i = 0; i < kernel->instruction_count; i++)
        for (int k = 0; k < kernel->instructions[i].operand_count; k++)
            uses[kernel->instructions[i].operands[k]]++;
    return uses;
}

static bool is_integer(gpuc_dtype dtype) {
    return dtypes[dtype].kind == KIND_SIGNED || dtypes[dtype].kind == KIND_UNSIGNED;
}

/* A cast between integers of one size. */
static bool keeps_bits(const struct kernel *kernel, const struct instruction *instruction) {
    if (instruction->kind != INSTR_CAST)
        return false;
    const struct instruction *from = &kernel->instructions[instruction->operands[0]];
    return is_integer(from->dtype) && is_integer(instruction->dtype) &&
           dtypes[from->dtype].size == dtypes[instruction->dtype].size &&
           from->inner == instruction->inner;
}

static gpuc_status add_values(struct builder *builder, const struct kernel *kernel) {
    struct program *program = builder->program;
    const int *uses = count_uses(kernel, builder->arena);
    int *value_of = ARENA_NEW(builder->arena, int, (size_t)kernel->instruction_count);
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        if (keeps_bits(kernel, instruction)) {
            value_of[i] = value_of[instruction->operands[0]];
            continue;
        }
        struct value value = {.instruction = instruction,
                              .operand_count = instruction->operand_count,
                              .size = dtypes[instruction->dtype].size,
                              .inner = instruction->inner};
        for (int k = 0; k < instruction->operand_count; k++) {
            int operand = value_of[instruction->operands[k]];
            bool folds = instruction->kind == INSTR_REDUCE || instruction->kind == INSTR_SCAN;
            bool inner = folds ? k == 0 : value.inner;
            value.operands[k] = inner ? as_inner(builder, operand) : operand;
        }
        if (!choose_action(program, &value))
            return FAIL(GPUC_DEVICE_FAILED, "the host has no loop for instruction %d, of %s", i,
                        dtypes[instruction->dtype].name);
        absorb_truths(program, &value);
        if (value.kind == ACTION_TOTAL) {
            absorb_terms(program, &value);
            absorb_condition(program, &value);
        } else if (value.kind == ACTION_GATHER) {
            absorb_displacement(program, &value);
        } else if (applies(&value, OP_add)) {
            absorb_product(builder, &value);
        }
        value_of[i] = add_value(builder, value);
        builder->notes[value_of[i]].has_one_use = uses[i] == 1;
        if (instruction->stage >= program->pass_count)
            program->pass_count = instruction->stage + 1;
    }
    return GPUC_OK;
}

/* Whether it is made afresh for each tile, wherever it is told to be. */
static bool is_computed(const struct value *value) {
    return !value->steady && (value->kind == ACTION_COMPUTE || value->kind == ACTION_GATHER);
}

/* Whether an earlier pass computed the value, and there is room to keep it. */
static bool try_to_keep(struct builder *builder, int index) {
    struct value *value = &builder->program->values[index];
    size_t room = (KEPT_BYTES - builder->kept_bytes) / value->pitch;
    size_t tiles = (size_t)builder->program->tiling.band_tiles;
    if (builder->notes[index].is_made && is_computed(value) && !value->kept && tiles <= room) {
        builder->kept_bytes += tiles * value->pitch;
        value->kept = true;
    }
    return value->kept;
}

static bool is_folded_in(const struct value *value, int pass) {
    return value->kind == ACTION_TOTAL && value->instruction->stage == pass + 1;
}

static bool writes_memory(const struct value *value) {
    return value->kind == ACTION_STORE || value->kind == ACTION_SCATTER;
}

/* Notes the inner values that the pass's writes and reductions need. */
static void find_needed(struct builder *builder, int pass) {
    const struct program *program = builder->program;
    for (int i = 0; i < program->value_count; i++) {
        const struct value *value = &program->values[i];
        builder->notes[i].needed = writes_memory(value) && value->instruction->stage == pass;
    }
    for (int i = program->value_count - 1; i >= 0; i--) {
        const struct value *value = &program->values[i];
        if (is_folded_in(value, pass) ||
            (value->inner && builder->notes[i].needed && !try_to_keep(builder, i)))
            for (int k = 0; k < value->operand_count; k++)
                builder->notes[value->operands[k]].needed = true;
    }
}

static void append(struct action_list *list, enum action_kind kind, int value) {
    list->actions[list->count++] = (struct action){kind, value};
}

static void plan_pass(struct builder *builder, int number) {
    struct program *program = builder->program;
    struct pass *pass = &program->passes[number];
    pass->outer.actions = ARENA_NEW(builder->arena, struct action, (size_t)program->value_count);
    pass->inner.actions = ARENA_NEW(builder->arena, struct action, (size_t)program->value_count);

    find_needed(builder, number);
    for (int i = 0; i < program->value_count; i++) {
        const struct value *value = &program->values[i];
        if (is_folded_in(value, number)) {
            append(&pass->inner, ACTION_FOLD, i);
        } else if (!value->inner && value->instruction->stage == number) {
            append(&pass->outer, value->kind, i);
        } else if (value->inner && builder->notes[i].needed) {
            append(&pass->inner, value->kept ? ACTION_RECALL : value->kind, i);
            builder->notes[i].is_made = true;
        }
    }
}

/* Whether it is of use only until its last user has run on the same tile. */
static bool is_transient(const struct value *value) {
    return is_computed(value) && value->inner && !value->uniform && !value->kept;
}

static void compute_in_place(struct program *program) {
    for (int i = 0; i < program->value_count; i++) {
        const struct value *store = &program->values[i];
        if (store->kind != ACTION_STORE || (store->skips_cache && !program->tiling.panel_lines))
            continue;
        struct value *stored = &program->values[store->operands[0]];
        if (is_transient(stored) || stored->kind == ACTION_SCAN)
            stored->store = i;
    }
}

/* The extra line keeps places from all falling in the same sets of the cache. */
static size_t reserve(struct program *program, size_t bytes) {
    size_t home = program->scratch_size;
    program->scratch_size += bytes + CACHE_LINE;
    return home;
}

static size_t place_count(const struct tiling *tiling, const struct value *value) {
    if (value->kind == ACTION_SCAN)
        return SCAN_PLACES;
    if (value->kind == ACTION_STORE)
        return (size_t)tiling->panel_lines;
    if (value->kind != ACTION_TOTAL)
        return value->kept ? (size_t)tiling->band_tiles : 1;
    size_t places = 1; /* the total, and then the levels */
    for (int64_t terms = tiling->band_tiles; terms > 0; terms /= SUBTOTAL_TERMS)
        places++;
    return places;
}

/* Steady positions keep their runs. Others need them only within their action, and so share. */
static size_t reserve_runs(struct program *program, const struct value *lookup, size_t *shared) {
    size_t bytes = lookup_runs_size(program->tiling.rows * program->tiling.points);
    if (program->values[lookup->operands[0]].steady)
        return reserve(program, round_up(bytes, CACHE_LINE));
    return *shared = *shared ?: reserve(program, round_up(bytes, CACHE_LINE));
}

/* Transient values take turns at a few places. Every pass runs values in the same order, so one
 * assignment serves them all. */
static void assign_homes(struct builder *builder) {
    struct program *program = builder->program;
    size_t widest = 0;
    for (int i = 0; i < program->value_count; i++)
        if (program->values[i].size > widest)
            widest = program->values[i].size;
    size_t shared_bytes = tile_bytes(&program->tiling, true, widest);
    program->spare = reserve(program, shared_bytes);

    size_t *vacant = ARENA_NEW(builder->arena, size_t, (size_t)program->value_count);
    int vacant_count = 0;
    size_t shared_runs = 0;
    for (int i = 0; i < program->value_count; i++) {
        struct value *value = &program->values[i];
        builder->notes[i].shares_home = is_transient(value) && builder->notes[i].is_made;
        if (builder->notes[i].shares_home)
            value->home = vacant_count ? vacant[--vacant_count] : reserve(program, shared_bytes);
        else if (!is_transient(value))
            value->home = reserve(program, place_count(&program->tiling, value) * value->pitch);

        if (value->kind == ACTION_GATHER)
            value->runs = reserve_runs(program, value, &shared_runs);

        for (int k = 0; k < value->operand_count; k++) {
            struct note *operand = &builder->notes[value->operands[k]];
            if (operand->shares_home && operand->last_use == i) {
                operand->shares_home = false;
                vacant[vacant_count++] = program->values[value->operands[k]].home;
            }
        }
    }
}

static void prefetch_accesses(struct program *program, const struct action_list *list) {
    for (int i = 0; i < list->count; i++) {
        const struct value *value = &program->values[list->actions[i].value];
        if (list->actions[i].kind == ACTION_FETCH
                ? value->instruction->kind == INSTR_LOAD
                : value->kind == ACTION_STORE && !value->skips_cache &&
                      !program->tiling.panel_lines)
            prefetch_plan_add(&program->prefetch, value->instruction);
    }
}

static void plan_prefetching(struct program *program) {
    int64_t band_tiles = program->tiling.band_tiles, lead = 1;
    int actions = 0;
    program->prefetch.tiling = &program->tiling;
    for (int number = 0; number < (band_tiles <= SHORT_BAND ? program->pass_count : 1); number++) {
        const struct pass *pass = &program->passes[number];
        prefetch_accesses(program, &pass->inner);
        if (band_tiles <= SHORT_BAND)
            prefetch_accesses(program, &pass->outer);
        actions += pass->inner.count;
        if (number > 0 && pass->inner.count > 0)
            lead = band_tiles;
    }
    prefetch_plan_finish(&program->prefetch, actions, lead);
}

gpuc_status program_init(struct program *program, const struct kernel *kernel,
                         struct arena *arena) {
    size_t most_values = 2 * (size_t)kernel->instruction_count; /* if each were spread */
    *program = (struct program){.values = ARENA_NEW(arena, struct value, most_values)};
    struct builder builder = {
        .program = program, .arena = arena, .notes = ARENA_NEW(arena, struct note, most_values)};

    tiling_init(&program->tiling, kernel);
    TRY(add_values(&builder, kernel));
    program->passes = ARENA_NEW(arena, struct pass, (size_t)program->pass_count);
    for (int pass = 0; pass < program->pass_count; pass++)
        plan_pass(&builder, pass);
    compute_in_place(program);
    assign_homes(&builder);
    plan_prefetching(program);
    return GPUC_OK;
}
