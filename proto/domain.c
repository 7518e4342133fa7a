#include "proto/domain.h"

#include <assert.h>
#include <string.h>

struct access *domain_add_access(struct domain *domain) {
    assert(domain->access_count < domain->access_capacity);
    return memset(&domain->accesses[domain->access_count++], 0, sizeof(struct access));
}

struct access *domain_init(struct domain *domain, const gpuc_shape *shape, struct access *storage,
                           int capacity) {
    *domain = (struct domain){.accesses = storage, .access_capacity = capacity};
    struct access *in_order = domain_add_access(domain);
    struct layout contiguous = layout_contiguous(shape);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] > 1) {
            in_order->strides[domain->rank] = contiguous.strides[axis];
            domain->extents[domain->rank++] = shape->dims[axis];
        }
    }
    return in_order;
}

/* Replaces an axis by two, of which the second has `length` points. */
static void split_axis(struct domain *domain, int axis, int64_t length) {
    size_t moved = (size_t)(domain->rank++ - axis);
    memmove(&domain->inner[axis + 1], &domain->inner[axis], moved * sizeof(bool));
    memmove(&domain->extents[axis + 1], &domain->extents[axis], moved * sizeof(int64_t));
    domain->extents[axis] /= length;
    domain->extents[axis + 1] = length;
    for (int i = 0; i < domain->access_count; i++) {
        int64_t *strides = domain->accesses[i].strides;
        memmove(&strides[axis + 1], &strides[axis], moved * sizeof(int64_t));
        strides[axis] *= length;
    }
}

static void coordinates_of(const gpuc_shape *shape, int64_t position, int64_t *coordinates) {
    for (int axis = shape->rank; axis-- > 0; position /= shape->dims[axis])
        coordinates[axis] = position % shape->dims[axis];
}

/* How an access moves through a view's coordinates: where it starts, and its first step along each
 * axis of the domain. */
struct motion {
    int64_t start[GPUC_MAX_RANK];
    int64_t step[DOMAIN_MAX_RANK][GPUC_MAX_RANK];
};

static void find_motion(const struct domain *domain, const struct access *access,
                        const gpuc_shape *shape, struct motion *motion) {
    coordinates_of(shape, access->offset, motion->start);
    for (int axis = 0; axis < domain->rank; axis++) {
        coordinates_of(shape, access->offset + access->strides[axis], motion->step[axis]);
        for (int c = 0; c < shape->rank; c++)
            motion->step[axis][c] -= motion->start[c];
    }
}

/* How many points along one axis of the domain come before a coordinate would wrap. */
static int64_t run_length(const struct motion *motion, const gpuc_shape *shape, int axis) {
    int64_t length = INT64_MAX;
    for (int c = 0; c < shape->rank; c++) {
        int64_t step = motion->step[axis][c];
        int64_t room = step > 0 ? shape->dims[c] - 1 - motion->start[c] : motion->start[c];
        if (step)
            length = min64(length, room / llabs(step) + 1);
    }
    return length;
}

/* Whether no coordinate wraps even when the axes advance together. A position has only one set of
 * coordinates in range, so the first steps then hold throughout. */
static bool stays_in_range(const struct domain *domain, const struct motion *motion,
                           const gpuc_shape *shape) {
    for (int c = 0; c < shape->rank; c++) {
        int64_t lowest = motion->start[c], highest = motion->start[c];
        for (int axis = 0; axis < domain->rank; axis++) {
            int64_t travel = motion->step[axis][c] * (domain->extents[axis] - 1);
            *(travel < 0 ? &lowest : &highest) += travel;
        }
        if (lowest < 0 || highest >= shape->dims[c])
            return false;
    }
    return true;
}

static int64_t position_in_source(const struct layout *view, const int64_t *coordinates) {
    int64_t position = 0;
    for (int c = 0; c < view->shape.rank; c++)
        position += coordinates[c] * view->strides[c];
    return position;
}

struct access *domain_through(struct domain *domain, const struct access *access,
                              const struct layout *view) {
    if (domain->access_count == domain->access_capacity)
        return NULL;
    struct motion motion;
    find_motion(domain, access, &view->shape, &motion);
    for (int axis = 0; axis < domain->rank; axis++) {
        int64_t run;
        while ((run = run_length(&motion, &view->shape, axis)) < domain->extents[axis]) {
            /* The last axis is kept free for a reduction to add. */
            if (domain->extents[axis] % run != 0 || domain->rank >= DOMAIN_MAX_RANK - 1 ||
                (domain->rigid_rows && domain->inner[axis]))
                return NULL;
            split_axis(domain, axis, run);
            find_motion(domain, access, &view->shape, &motion);
        }
    }
    if (!stays_in_range(domain, &motion, &view->shape))
        return NULL;

    struct access *source = domain_add_access(domain);
    source->offset = view->offset + position_in_source(view, motion.start);
    for (int axis = 0; axis < domain->rank; axis++)
        source->strides[axis] = position_in_source(view, motion.step[axis]);
    return source;
}

int64_t domain_repeats(const struct domain *domain, const struct access *access) {
    int64_t repeats = 1;
    for (int axis = 0; axis < domain->rank; axis++)
        if (access->strides[axis] == 0)
            repeats *= domain->extents[axis];
    return repeats;
}

static void reorder(int64_t *values, const int *order, int count) {
    int64_t before[DOMAIN_MAX_RANK];
    memcpy(before, values, sizeof before);
    for (int axis = 0; axis < count; axis++)
        values[axis] = before[order[axis]];
}

bool domain_follow(struct domain *domain, const struct access *access) {
    const struct domain before = *domain;
    int order[DOMAIN_MAX_RANK];
    int64_t stride = 1;
    for (int at = domain->rank; at-- > 0; stride *= domain->extents[order[at]]) {
        for (order[at] = 0; order[at] < domain->rank && access->strides[order[at]] != stride;)
            order[at]++;
        if (order[at] == domain->rank || access->offset != 0)
            return false;
    }
    reorder(domain->extents, order, domain->rank);
    for (int axis = 0; axis < domain->rank; axis++)
        domain->inner[axis] = before.inner[order[axis]];
    for (int i = 0; i < domain->access_count; i++)
        reorder(domain->accesses[i].strides, order, domain->rank);
    return true;
}

/* Adds an axis at the end, as part of the last one if it continues that. False if out of axes. */
static bool extend_layout(struct layout *layout, int64_t length, int64_t stride) {
    int last = layout->shape.rank - 1;
    if (length == 1)
        return true;
    if (last >= 0 && layout->strides[last] == stride * length) {
        layout->shape.dims[last] *= length;
    } else {
        if (++last == GPUC_MAX_RANK)
            return false;
        layout->shape.dims[layout->shape.rank++] = length;
    }
    layout->strides[last] = stride;
    return true;
}

struct layout layout_simplify(const struct layout *layout) {
    struct layout simple = {.offset = layout->offset};
    for (int axis = 0; axis < layout->shape.rank; axis++)
        extend_layout(&simple, layout->shape.dims[axis], layout->strides[axis]);
    return simple;
}

static bool layout_of_access(const struct domain *domain, const struct access *access,
                             struct layout *layout) {
    *layout = (struct layout){.offset = access->offset};
    for (int axis = 0; axis < domain->rank; axis++)
        if (!extend_layout(layout, domain->extents[axis], access->strides[axis]))
            return false;
    return true;
}

bool layout_compose(const struct layout *outer, const struct layout *inner, struct layout *both) {
    struct domain domain;
    struct access storage[3];
    const struct access *access = domain_init(&domain, &outer->shape, storage, COUNT_OF(storage));
    access = domain_through(&domain, access, outer);
    access = access ? domain_through(&domain, access, inner) : NULL;
    return access && layout_of_access(&domain, access, both);
}

bool layout_invert(const struct layout *layout, struct layout *inverse) {
    struct domain domain;
    struct access storage[2];
    const struct access *result = domain_init(&domain, &layout->shape, storage, COUNT_OF(storage));
    const struct access *source = domain_through(&domain, result, layout);
    return source && domain_follow(&domain, source) && layout_of_access(&domain, result, inverse);
}

bool layout_reshape(const struct layout *layout, const gpuc_shape *shape, struct layout *reshaped) {
    struct domain domain;
    struct access storage[2];
    struct layout simple = layout_simplify(layout);
    const struct access *access = domain_init(&domain, shape, storage, COUNT_OF(storage));
    int rank = domain.rank;
    access = domain_through(&domain, access, &simple);
    if (!access || domain.rank != rank)
        return false;
    *reshaped = (struct layout){.shape = *shape, .offset = access->offset};
    const int64_t *stride = access->strides;
    for (int axis = 0; axis < shape->rank; axis++)
        reshaped->strides[axis] = shape->dims[axis] > 1 ? *stride++ : 0;
    return true;
}

/* Each axis must step further than all the axes with steps no larger can reach together. */
bool layout_is_distinct(const struct layout *layout) {
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        int64_t step = llabs(layout->strides[axis]), reach = 0;
        for (int other = 0; other < layout->shape.rank; other++)
            if (other != axis && llabs(layout->strides[other]) <= step)
                reach += llabs(layout->strides[other]) * (layout->shape.dims[other] - 1);
        if (layout->shape.dims[axis] > 1 && step <= reach)
            return false;
    }
    return true;
}
