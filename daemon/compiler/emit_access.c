/* The text of the instructions that have an access, in the macros of kernels/schedule/routes.h,
 * lookups.h and tile.h. */
#include "daemon/compiler/emitter.h"

/* Names the coordinates of `position` along the axes from `first` up to `end`: i0, i1... */
static void put_coordinates(struct emitter *e, char name, const char *position, int first,
                            int end) {
    if (first < end)
        put(e, "idx %c%d = %s;\n", name, first, position);
    for (int axis = end - 1; axis > first; axis--)
        put(e, "const idx %c%d = peel(&%c%d, n%d);\n", name, axis, name, first, axis);
}

void put_row(struct emitter *e) {
    put_coordinates(e, 'i', "me.row", 0, e->kernel->outer_rank);
}

void put_point(struct emitter *e) {
    int rank = e->kernel->rank;
    put_coordinates(e, 'i', "POINT", e->kernel->outer_rank, rank);
    if (e->tiling->crosses) {
        put_coordinates(e, 'j', "POINT + LIVE_LANES - 1", 0, rank);
        put(e, "const idx before = n%d.length - i%d;\n", rank - 1, rank - 1);
    }
}

static void put_address_at(struct emitter *e, int number, char name) {
    const int64_t *strides = instruction_at(e, number)->access->strides;
    int terms = 0;
    put(e, "p%d", number);
    for (int axis = 0; axis < e->kernel->rank; axis++) {
        if (strides[axis] != 0)
            put(e, terms++ ? " + %c%d" : " + (%c%d", name, axis);
        if (!stride_is_literal(strides[axis]))
            put(e, " * p%d_s%d", number, axis);
    }
    if (terms)
        put(e, ")");
}

/* Where an access is for a thread's first lane. */
static void put_address(struct emitter *e, int number) {
    if (e->routes[number].is_flat)
        put(e, "p%d + POINT", number);
    else
        put_address_at(e, number, 'i');
}

static void put_lane_stride(struct emitter *e, int number) {
    int axis = kernel_lane_axis(e->kernel);
    int64_t stride = axis < 0 ? 0 : instruction_at(e, number)->access->strides[axis];
    if (stride_is_literal(stride))
        put(e, "%d", (int)stride);
    else
        put(e, "p%d_s%d", number, axis);
}

static const char *item_of(const struct instruction *instruction) {
    return instruction->inner ? "[u]" : "";
}

static void put_move(struct emitter *e, const char *verb, int leader) {
    const struct instruction *instruction = instruction_at(e, leader);
    put(e, "%s(%s, p%d, ", verb, type_of(e, leader), leader);
    put_address(e, leader);
    put(e,
        instruction->kind == INSTR_STORE && !instruction->inner ? " + me.part * me.rows, " : ", ");
    put_lane_stride(e, leader);
    put(e, instruction->inner ? ", LIVE_LANES);\n" : ", LIVE_ROW_LANES);\n");
}

/* The first of a run's loads in a scope fetches for them all. */
static void put_load(struct emitter *e, int number) {
    const struct route *route = &e->routes[number];
    if (e->fetched_in[route->leader] != e->scope)
        put_move(e, "LOAD", route->leader);
    e->fetched_in[route->leader] = e->scope;
    if (e->scan < e->kernel->instruction_count && e->kernel->splits > 1 &&
        route->leader == number &&
        instruction_at(e, number)->access->strides[e->kernel->rank - 1] == 1) {
        put(e, "LOOK_AHEAD(");
        put_address(e, number);
        put(e, ");\n");
    }
    put(e, "TAKE(v%d%s, p%d, %d);\n", number, item_of(instruction_at(e, number)), route->leader,
        route->member);
}

static void put_crossing_load(struct emitter *e, int number) {
    bool repeats = instruction_at(e, number)->access->strides[e->kernel->rank - 1] == 0;
    if (repeats)
        put(e, "REPEAT_CROSSING(%s, v%d[u], ", type_of(e, number), number);
    else
        put(e, "LOAD_CROSSING(v%d[u], ", number);
    put_address_at(e, number, 'i');
    put(e, ", ");
    put_address_at(e, number, 'j');
    if (!repeats) {
        put(e, ", ");
        put_lane_stride(e, number);
    }
    put(e, ");\n");
}

/* The last of a run's stores writes for them all. */
static void put_store(struct emitter *e, int number) {
    int leader = e->routes[number].leader;
    for (int later = number + 1; later < e->kernel->instruction_count; later++)
        if (e->routes[later].leader == leader)
            return;
    bool inner = instruction_at(e, number)->inner;
    if (!inner)
        put(e, "if (me.leads) {\n");
    put(e, "OPEN_RUN(%s, p%d);\n", type_of(e, number), leader);
    for (int i = 0; i <= number; i++) {
        int value = instruction_at(e, i)->operands[0];
        if (e->routes[i].leader == leader)
            put(e, "GIVE(v%d%s, p%d, %d);\n", value,
                inner                                            ? "[u][l]"
                : instruction_at(e, value)->kind == INSTR_SCALAR ? ""
                                                                 : "[l]",
                leader, e->routes[i].member);
    }
    put_move(e, "STORE", leader);
    if (!inner)
        put(e, "}\n");
}

static void put_count(struct emitter *e, int number) {
    put(e, "COUNT(v%d%s, ", number, item_of(instruction_at(e, number)));
    put_address(e, number);
    put(e, ", ");
    put_lane_stride(e, number);
    put(e, ");\n");
}

static void put_looked_up(struct emitter *e, int number) {
    if (e->routes[number].chunk > 1) {
        put(e, "LANE_OF(p%d, ", number);
        put_address(e, number);
        put(e, ")");
        return;
    }
    put(e, "(");
    put_address(e, number);
    put(e, instruction_at(e, number)->inner ? " + l * " : " + r * ");
    put_lane_stride(e, number);
    put(e, ")[offset]");
}

/* A gather or scatter, for one lane. */
static void put_lookup(struct emitter *e, int number) {
    const struct instruction *instruction = instruction_at(e, number);
    const char *is_live = instruction->inner ? "l < LIVE_LANES" : "r < LIVE_ROW_LANES";
    bool scatters = instruction->kind == INSTR_SCATTER;
    /* A branch keeps the lanes' loads apart, and any lane may read what all of them could. */
    if (e->tiling->is_ragged && instruction->access->strides[kernel_lane_axis(e->kernel)] != 0)
        put(e, "if (%s) ", is_live);
    bool fills = !scatters && instruction->lookup.check < 0;
    put(e, "%s(p%d, %s, ",
        scatters ? "SCATTER"
        : fills  ? "GATHER_OR_FILL"
                 : "GATHER",
        number, is_live);
    put_value(e, scatters ? instruction->operands[1] : number, number);
    put(e, ", ");
    put_looked_up(e, number);
    put(e, ", ");
    put_value(e, instruction->operands[0], number);
    if (scatters) {
        put(e, ", %s", ops[instruction->op].name);
    } else if (fills) {
        put(e, ", %s, ", type_of(e, number));
        put_value(e, instruction->operands[1], number);
    }
    put(e, ");\n");
}

void put_access(struct emitter *e, int number) {
    const struct instruction *instruction = instruction_at(e, number);
    if (looks_up(instruction))
        put_lookup(e, number);
    else if (instruction->kind == INSTR_INDEX)
        put_count(e, number);
    else if (instruction->kind == INSTR_STORE)
        put_store(e, number);
    else if (e->routes[number].is_staged)
        put(e, "UNSTAGE(v%d[u], p%d);\n", number, number);
    else if (e->routes[number].crosses)
        put_crossing_load(e, number);
    else
        put_load(e, number);
}

void put_staging(struct emitter *e) {
    const struct kernel *kernel = e->kernel;
    bool is_open = false;
    for (int i = 0; i < kernel->instruction_count; i++) {
        if (!e->routes[i].is_staged)
            continue;
        if (!is_open) {
            put(e, "EACH_CELL {\n");
            put_coordinates(e, 'i', "CELL_ROW", 0, kernel->outer_rank);
            put_coordinates(e, 'i', "CELL_POINT", kernel->outer_rank, kernel->rank);
        }
        is_open = true;
        put(e, "CELL(p%d) = *(", i);
        put_address(e, i);
        put(e, ");\n");
    }
    if (is_open) {
        put(e, "}\n");
        put(e, "BARRIER();\n");
    }
}
