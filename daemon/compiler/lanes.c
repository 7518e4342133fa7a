/* How many neighbouring points a thread takes as one item. */
#include "daemon/compiler/passes.h"

/* Rows that share their inner loads are taken this many at a time, if their outer values fit in so
 * many words. */
#define SHARING_LANES 4
#define SHARING_WORDS 64

/* The bytes of the widest element that is moved along the lanes, or 0. */
static int64_t widest_along_lanes(const struct kernel *kernel, const struct route *routes) {
    int64_t widest = 0;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        bool gathers = instruction->kind == INSTR_GATHER && routes[i].chunk > 1;
        if (gathers || (instruction->inner && routes[i].is_span && routes[i].step != 0))
            widest = max64(widest, (int64_t)dtypes[instruction->dtype].size);
    }
    return widest;
}

/* Lanes that do not move together would be better as neighbouring threads. */
static bool moves_as_vectors(const struct kernel *kernel, const struct route *routes) {
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        const struct route *route = &routes[i];
        if (instruction->inner && route->is_span && route->step != 0 &&
            !is_reused(kernel, instruction) && route->chunk < max64(route->lanes / 2, 2))
            return false;
    }
    return true;
}

static int64_t lanes_to_share_loads(const struct kernel *kernel) {
    int64_t words = 0;
    for (int i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction = &kernel->instructions[i];
        if (!instruction->inner && instruction->kind == INSTR_LOAD)
            words += words_of(instruction);
        else if (instruction->inner && instruction->access &&
                 instruction->access->strides[kernel_lane_axis(kernel)] != 0)
            return 1;
    }
    int64_t lanes = has_row_lanes(kernel) ? SHARING_LANES : 1;
    while (lanes > 1 && lanes * words > SHARING_WORDS)
        lanes /= 2;
    return lanes;
}

static int lanes_within_axis(struct compiler *c, const struct kernel *kernel, int most,
                             bool may_be_ragged) {
    int axis = kernel_lane_axis(kernel);
    if (axis < 0)
        return 1;
    int64_t widest = widest_along_lanes(kernel, find_routes(c, kernel, 2, false));
    int lanes = (int)min64(widest ? VECTOR_BYTES / widest : lanes_to_share_loads(kernel), most);
    while (lanes > 1 && ((!may_be_ragged && kernel->extents[axis] % lanes != 0) ||
                         !moves_as_vectors(kernel, find_routes(c, kernel, lanes, false))))
        lanes /= 2;
    return lanes;
}

int choose_whole_lanes(struct compiler *c, const struct kernel *kernel, int most) {
    return lanes_within_axis(c, kernel, most, false);
}

static bool takes_neighbouring_bytes(const struct kernel *map, const struct instruction *load) {
    return dtypes[load->dtype].size == 1 && llabs(load->access->strides[map->rank - 1]) <= 1;
}

/* A map whose large arrays are all in order can move them as vectors, whatever its axes are. That
 * is worth fetching some bytes one by one. */
static int lanes_across_axes(const struct compiler *c, const struct kernel *map, int most) {
    int64_t lanes = most;
    if (map->schedule != SCHEDULE_MAP || !is_worth_unrolling(c->target, map->length))
        return 1;
    for (int i = 0; i < map->instruction_count; i++) {
        const struct instruction *instruction = &map->instructions[i];
        if (!instruction->inner || !instruction->access)
            continue;
        if (is_load_or_store(instruction) && is_in_order(map, instruction->access) &&
            (instruction->kind == INSTR_LOAD || instruction->access->offset == 0))
            lanes = min64(lanes, VECTOR_BYTES / (int64_t)dtypes[instruction->dtype].size);
        else if (instruction->kind != INSTR_LOAD ||
                 !(is_reused(map, instruction) || takes_neighbouring_bytes(map, instruction)))
            return 1;
    }
    while (lanes > 1 && lanes > map->extents[map->rank - 1]) /* They cross at most once. */
        lanes /= 2;
    return (int)lanes;
}

void choose_lanes(struct compiler *c, const struct kernel *kernel, int most,
                  struct tiling *tiling) {
    int axis = kernel_lane_axis(kernel);
    bool is_only_axis = axis == (has_row_lanes(kernel) ? 0 : kernel->outer_rank);
    int within = lanes_within_axis(c, kernel, most, is_only_axis);
    int across = kernel->rank > 1 ? lanes_across_axes(c, kernel, most) : 1;
    tiling->crosses = across > within;
    tiling->lanes = tiling->crosses ? across : within;
    /* Any length of a single axis then has the same text. */
    tiling->is_ragged = tiling->lanes > 1 && (kernel->rank == 1 || tiling->crosses ||
                                              kernel->extents[axis] % tiling->lanes != 0);
}
