/* Gathers and scatters, the only accesses whose place depends on data. Part of loops.h. */

struct lookup {
    idx length, stride; /* of the axis */
};

/* A negative position counts from the end. */
INLINE bool lies_within(struct lookup lookup, i64 position) {
    return (u64)position + (uidx)lookup.length < (u64)(2 * (uidx)lookup.length);
}

INLINE idx offset_of(struct lookup lookup, idx position) {
    return (idx)(((uidx)position + (position < 0 ? lookup.length : 0)) * (uidx)lookup.stride);
}

/* Whether a position of the lookup has been out of range. A store at once would keep the compiler
 * from starting later loads. */
#define OPEN_LOOKUP(p, word)                                                                       \
    const struct lookup p##_in = {WORD(word), WORD(word + 1)};                                     \
    bool p##_missed = false
/* A thread beyond the last row has reduced no points, so its positions may be anything. */
#define FAIL_JOB_IF_MISSED(p, word)                                                                \
    if (p##_missed && me.end > 0)                                                                  \
    ((GLOBAL u64 *)arguments)[SCALAR(i64, word)] = 1

/* A lane that is not live has no position at all. */
#define LOOK_UP(p, is_live, position, action)                                                      \
    do {                                                                                           \
        const bool is_inside = (is_live) && lies_within(p##_in, position);                         \
        const idx offset = is_inside ? offset_of(p##_in, (idx)position) : 0;                       \
        p##_missed |= is_inside != (is_live);                                                      \
        action;                                                                                    \
    } while (0)

/* Out of range, it reads the axis's first element, so that no branch parts the loads. The job then
 * fails, or the element is replaced. */
#define GATHER(p, is_live, value, element, position) LOOK_UP(p, is_live, position, value = element)
#define GATHER_OR_FILL(p, is_live, value, element, position, T, fill)                              \
    LOOK_UP(p, is_live, position, value = where_##T(is_inside, element, fill))
#define SCATTER(p, is_live, value, element, position, op)                                          \
    LOOK_UP(p, is_live, position, if (is_inside) atomic_##op##_i64(&element, value))

/* Lanes that lie side by side in an aligned vector. If they share a position too, as when whole
 * rows are gathered, the compiler loads the vector once. */
#define DECLARE_VECTOR(T, p)                                                                       \
    struct __attribute__((aligned(LANES * sizeof(T)))) p##_vector {                                \
        T lane[LANES];                                                                             \
    }
#define LANE_OF(p, at) ((GLOBAL const struct p##_vector *)(at + offset))->lane[l]
