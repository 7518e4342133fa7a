/* Gathers and scatters, the only accesses whose place depends on data. Part of loops.h. */

struct lookup {
    i64 length, stride; /* of the axis */
    i64 check;          /* the word that fails the job, counted from `arguments` */
};

#define LOOKUP(word)                                                                               \
    { SCALAR(i64, word), SCALAR(i64, word + 1), SCALAR(i64, word + 2) }

/* A position counted from the start. One that is out of range is not below the length. */
INLINE u64 resolve(struct lookup lookup, i64 position) {
    return (u64)position + (position < 0 ? (u64)lookup.length : 0);
}

#define IF_IN_RANGE(lookup, position, action, otherwise)                                           \
    do {                                                                                           \
        const u64 resolved = resolve(lookup, position);                                            \
        const i64 offset = (i64)(resolved * (u64)lookup.stride);                                   \
        if (resolved < (u64)lookup.length) {                                                       \
            action;                                                                                \
        } else {                                                                                   \
            otherwise;                                                                             \
        }                                                                                          \
    } while (0)

/* A failed job's results are never seen, but `value` may be the position of another lookup. */
#define GATHER(T, value, at, lookup, position, otherwise)                                          \
    IF_IN_RANGE(lookup, position, value = (at)[offset], const T zero = {0}; value = zero; otherwise)
#define SCATTER(op, value, at, lookup, position, otherwise)                                        \
    IF_IN_RANGE(lookup, position, atomic_##op##_i64((at) + offset, value), otherwise)

#define FAIL_JOB(lookup) ((GLOBAL u64 *)arguments)[lookup.check] = 1
#define DROP
