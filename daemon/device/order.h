/* The order of a sort, in terms of its elements' bits. */
#pragma once

#include "daemon/device/step.h"
#include "proto/dtype.h"

/* An integer is its own key. A float's is its bits with the sign set or, if it is below zero, all
 * of them inverted; that of a NaN is `all`. Elements are in order if `key ^ flip` ascends. */
struct order {
    uint64_t all, sign; /* an element's bits, and the highest */
    uint64_t infinity;  /* 0 for an integer */
    uint64_t flip;
};

static inline struct order order_of_sort(const struct sort *sort) {
    const struct dtype_info *dtype = &dtypes[sort->dtype];
    uint64_t sign = (uint64_t)1 << (8 * dtype->size - 1), all = sign | (sign - 1);
    return (struct order){
        .all = all,
        .sign = sign,
        .infinity = dtype->kind == KIND_FLOAT ? sign - ((uint64_t)1 << (dtype->digits - 1)) : 0,
        .flip = (dtype->kind == KIND_SIGNED ? sign : 0) ^ (sort->descending ? all : 0),
    };
}

/* Elements are in order if these ascend, and equal ones keep their places. */
static inline uint64_t order_key(struct order order, uint64_t element) {
    if (!order.infinity)
        return element ^ order.flip;
    uint64_t key = element > order.sign ? element ^ order.all : element | order.sign;
    return ((element & ~order.sign) > order.infinity ? order.all : key) ^ order.flip;
}

/* An element that precedes none. */
static inline uint64_t order_last(struct order order) {
    return order.infinity && order.flip ? order.sign | order.infinity : order.all ^ order.flip;
}
