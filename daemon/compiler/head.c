/* The head of a kernel's text: its types, its tiling and what comes from the argument table. */
#include "daemon/compiler/emitter.h"

#include <string.h>

/* Room below 2^31 for threads that step past the end before they test it. */
#define NARROW_INDEX_LIMIT (INT32_MAX - (1 << 20))

/* A bit for each type whose functions `dtype` needs. */
static unsigned types_for(gpuc_dtype dtype) {
    return 1U << GPUC_BOOL | 1U << dtype |
           1U << (dtype_is_half(dtype) ? GPUC_FLOAT32 : dtypes[dtype].part);
}

#define INCLUDE_DIALECT(name)                                                                      \
    "#include \"dialect/" name ".h\"\n#include \"dialect/" name "_group.h\"\n"

const char *emit_dialect(enum dialect dialect) {
    return dialect == DIALECT_CUDA ? INCLUDE_DIALECT("cuda") : INCLUDE_DIALECT("opencl");
}

static void put_includes(struct emitter *e, enum dialect dialect, unsigned used) {
    static const char *const templates[] = {
        [KIND_BOOL] = "boolean", [KIND_UNSIGNED] = "integer", [KIND_SIGNED] = "integer",
        [KIND_FLOAT] = "float",  [KIND_COMPLEX] = "complex",
    };
    put(e, "%s#include \"scalar/common.h\"\n", emit_dialect(dialect));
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
        const struct lookup *lookup = &kernel->instructions[i].lookup;
        int64_t travel = lookup->length * max64(llabs(lookup->stride), 1);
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
        {"HAS_SHIFTS", tiling->shifts > 1},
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

static void put_definitions(struct emitter *e) {
    static const char *const skeletons[] = {
        [SCHEDULE_MAP] = "map",   [SCHEDULE_ROW] = "row",       [SCHEDULE_COLUMN] = "column",
        [SCHEDULE_TILE] = "tile", [SCHEDULE_SKINNY] = "skinny", [SCHEDULE_BAND] = "band"};
    int bits = needs_wide_index(e->kernel) ? 64 : 32;
    unsigned used = 0;
    bool divides = false;
    for (int i = 0; i < e->kernel->instruction_count; i++) {
        used |= types_for(instruction_at(e, i)->dtype);
        divides |= has_shared_divisor(e, instruction_at(e, i));
    }
    put_includes(e, e->dialect, used);
    if (divides)
        put(e, "#include \"dialect/cuda_divisor.h\"\n");
    if (e->tiling->comes_in_pairs)
        put(e, "#undef LAUNCH_BOUNDS\n#define LAUNCH_BOUNDS GROUP_SIZE, 2\n");
    put(e, "\ntypedef i%d idx;\ntypedef u%d uidx;\n", bits, bits);
    put(e, "#define GROUP_SIZE %d\n#define TEAM %d\n#define LANES %d\n#define UNROLL %d\n",
        e->tiling->group_size, e->tiling->team, e->tiling->lanes, e->tiling->unroll);
    put(e, "#define CLUSTER %d\n#define IS_RAGGED %d\n", (int)max64(e->tiling->cluster, 1),
        e->tiling->is_ragged);
    if (e->kernel->schedule == SCHEDULE_SKINNY)
        put_skinny_tiling(e, &e->tiling->skinny);
    put(e, "#include \"schedule/%s.h\"\n\n", skeletons[e->kernel->schedule]);
}

static void put_band(struct emitter *e) {
    put(e, "BEGIN_BAND(WORD(%d), WORD(%d), %d);\n", WORD_ROWS, WORD_LENGTH,
        band_of(e->kernel)->word);
    for (int i = 0; i < e->kernel->instruction_count; i++) {
        const struct instruction *product = instruction_at(e, i);
        if (product->band)
            put(e, "OPEN_%s(%s, %d);\n", product->kind == INSTR_PRODUCT ? "FIRST" : "LAST",
                type_of(e, i), product->word);
    }
    if (kernel_has(e->kernel, INSTR_PRODUCT))
        put(e, "MULTIPLY_FIRST();\n");
}

static void put_opening(struct emitter *e) {
    const struct kernel *kernel = e->kernel;
    put(e, "KERNEL(");
    for (int i = 0; i < kernel->instruction_count; i++)
        if (touches_memory(instruction_at(e, i)) || has_ledger(kernel, instruction_at(e, i)))
            put(e, " SLAB(%d)", i);
        else if (instruction_at(e, i)->kind == INSTR_PRODUCT)
            put(e, " SLAB(_matrix) SLAB(_vectors)");
        else if (instruction_at(e, i)->kind == INSTR_LAST_PRODUCT)
            put(e, " SLAB(_last_matrix) SLAB(_results)");
    put(e, " ) {\n");
    if (kernel->schedule == SCHEDULE_SKINNY) {
        put(e, "BEGIN_PRODUCT(%d);\n",
            instruction_at(e, find_instruction(kernel, INSTR_PRODUCT))->word);
        put(e, "EACH_ROUND {\n");
        put(e, "BEGIN_ROUND();\n");
    } else if (kernel->schedule == SCHEDULE_BAND) {
        put_band(e);
    } else {
        put(e, "BEGIN_KERNEL(WORD(%d), WORD(%d), WORD(%d));\n", WORD_ROWS, WORD_LENGTH, WORD_SPAN);
    }
}

static bool leads_with(const struct emitter *e, int number, const int64_t *strides) {
    const struct instruction *instruction = instruction_at(e, number);
    return instruction->access && e->routes[number].leader == number &&
           memcmp(instruction->access->strides, strides, sizeof *strides * DOMAIN_MAX_RANK) == 0;
}

/* Accesses that move alike share their strides, and so the arithmetic of their positions. */
static void put_strides(struct emitter *e, int number) {
    const struct instruction *instruction = instruction_at(e, number);
    const int64_t *strides = instruction->access->strides;
    int twin = 0, word = instruction->word;
    while (twin < number && !leads_with(e, twin, strides))
        twin++;
    for (int axis = 0; axis < e->kernel->rank; axis++) {
        if (stride_is_literal(strides[axis]))
            continue;
        word++;
        if (twin < number)
            put(e, "const idx p%d_s%d = p%d_s%d;\n", number, axis, twin, axis);
        else
            put(e, "const idx p%d_s%d = WORD(%d);\n", number, axis, word);
    }
}

/* Lookups along one axis of one array read the same words, and so share their registers. */
static void put_lookup_words(struct emitter *e, int number) {
    const struct instruction *own = instruction_at(e, number), *twin = instruction_at(e, 0);
    while (!looks_up(twin) || twin->buffer != own->buffer ||
           twin->lookup.length != own->lookup.length || twin->lookup.stride != own->lookup.stride)
        twin++;
    put(e, "OPEN_LOOKUP(p%d, %d);\n", number, lookup_word(e->kernel, twin));
}

/* The first lookup that starts at the same element, or else the access itself. */
static const struct instruction *first_at_address(const struct emitter *e, int number) {
    const struct instruction *own = instruction_at(e, number), *twin = instruction_at(e, 0);
    if (!own->access || !looks_up(own))
        return own;
    while (!twin->access || !looks_up(twin) || twin->buffer != own->buffer ||
           twin->access->offset != own->access->offset)
        twin++;
    return twin;
}

static void put_route(struct emitter *e, int number) {
    const struct route *route = &e->routes[number];
    if (route->is_staged)
        put(e, "STAGE(%s, p%d);\n", type_of(e, number), number);
    else if (!route->crosses)
        put(e, "ROUTE(p%d, %d, %d, %d, %d, %d, %d, %d);\n", number, route->lanes, route->width,
            route->is_span ? 1 : route->lanes, route->piece, route->chunk, route->origin,
            route->step);
}

static void put_arguments(struct emitter *e) {
    const struct kernel *kernel = e->kernel;
    for (int axis = 1; axis < kernel->rank; axis++)
        if (axis != kernel->outer_rank)
            put(e, "const struct extent n%d = EXTENT(%d);\n", axis, WORD_EXTENTS + 2 * axis);

    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = instruction_at(e, i);
        const char *type = type_of(e, i);
        int word = instruction->word;
        if (e->routes[i].leader != i)
            continue;
        if (instruction->kind == INSTR_SCALAR)
            put(e, "const %s v%d = SCALAR(%s, %d);\n", type, i, type, word);
        else if (instruction->kind == INSTR_INDEX)
            put(e, "const i64 p%d = SCALAR(i64, %d);\n", i, word);
        else if (instruction->access)
            put(e, "GLOBAL %s *const p%d = ADDRESS(%s, %d, %d);\n", type, i, type, i,
                first_at_address(e, i)->word);
        else if (has_ledger(kernel, instruction))
            put(e, "GLOBAL u64 *const ledger = ADDRESS(u64, %d, %d);\n", i, word);
        if (instruction->access)
            put_strides(e, i);
        if (instruction->access && looks_up(instruction))
            put_lookup_words(e, i);
        if (is_load_or_store(instruction))
            put_route(e, i);
        else if (e->routes[i].chunk > 1)
            put(e, "DECLARE_VECTOR(%s, p%d);\n", type, i);
    }
}

void put_head(struct emitter *e) {
    put_definitions(e);
    put_opening(e);
    put_arguments(e);
}
