/* Sorts. Elements are sorted as they are. Positions come from sorting unsigned keys, whose making
 * fuses with the work before it. */
#include "daemon/compiler/passes.h"
#include "kernels/sort/words.h"

struct value *sort_keys(struct compiler *c, struct value *a, bool descending) {
    gpuc_dtype dtype = working_dtype(OP_order_key, a->is.dtype);
    struct value *keys = ir_unary(&c->ir, OP_order_key, lower_convert(c, a, dtype));
    if (dtypes[dtype].size <= 4)
        keys = lower_convert(c, keys, GPUC_UINT32);
    return descending ? ir_unary(&c->ir, OP_bitwise_invert, keys) : keys;
}

struct value *source_of_keys(struct value *keys, bool *descending) {
    *descending = keys->is.op == OP_bitwise_invert;
    while (keys->is.op != OP_order_key)
        keys = keys->is.operands[0];
    struct value *a = keys->is.operands[0];
    bool was_half = a->is.kind == VALUE_CAST && a->is.dtype == GPUC_FLOAT32 &&
                    dtype_is_half(a->is.operands[0]->is.dtype);
    return was_half ? a->is.operands[0] : a;
}

/* Exchanges the last two axes of an array of shape (before, length, after). */
static struct value *transposed(struct ir *ir, struct value *a, struct along along) {
    return ir_view(ir, a,
                   &(struct layout){{3, {along.before, along.after, along.length}},
                                    {along.length * along.after, 1, along.after},
                                    0});
}

static struct value *positions_in_order(struct compiler *c, struct sort sort, struct value *a) {
    struct value *keys = sort_keys(c, a, sort.descending);
    if (dtype_is_half(a->is.dtype)) { /* Its key is that of a float32, with an empty end. */
        sort.first_byte = a->is.dtype == GPUC_BFLOAT16 ? 2 : 1;
        sort.end_byte = sizeof(uint32_t);
    }
    sort.dtype = keys->is.dtype;
    sort.descending = false;
    sort.gives_positions = true;
    return ir_sort(&c->ir, &sort, keys);
}

struct value *lower_sort(struct compiler *c, const struct lowering *node) {
    struct along along = along_axis(&node->outcome.type.shape, node->outcome.axis);
    struct value *rows = transposed(&c->ir, node->operands[0].value, along);
    /* A client may give any byte for true, and a sort would pass that on to kernels. */
    if (node->op == OP_sort && rows->is.dtype == GPUC_BOOL && rows->is.kind == VALUE_INPUT)
        rows = ir_binary(&c->ir, OP_not_equal, rows, ir_integer_like(&c->ir, rows, 0));
    struct sort sort = {.dtype = rows->is.dtype,
                        .descending = node->attributes[1] != 0,
                        .rows = along.before * along.after,
                        .length = along.length,
                        .count = along.length,
                        .end_byte = (int64_t)dtypes[rows->is.dtype].size};
    struct value *sorted =
        node->op == OP_argsort ? positions_in_order(c, sort, rows) : ir_sort(&c->ir, &sort, rows);
    return transposed(&c->ir, sorted, (struct along){along.before, along.after, along.length});
}

static void add_host_step(struct compiler *c, const struct sort *sort, int from, int to) {
    bool is_wide = sort->gives_positions || dtypes[sort->dtype].size > sizeof(uint32_t);
    int64_t words = sort_lists_nonzero(sort) ? 1
                    : sort->count < sort->length
                        ? 0
                        : 2 * sort->length * min64(sort->rows, c->target->units);
    const int buffers[] = {
        [SORT_FROM] = from,
        [SORT_TO] = to,
        [SORT_WORKSPACE] =
            plan_add_buffer(c->plan, BUFFER_SCRATCH, is_wide ? GPUC_UINT64 : GPUC_UINT32, words),
    };
    *plan_add_step(c->plan) = (struct step){
        .kind = STEP_SORT,
        .sort = *sort,
        .buffers = arena_copy(&c->plan->arena, buffers, sizeof buffers),
        .buffer_count = COUNT_OF(buffers),
    };
}

/* Either way, each pass reads and writes everything once. */
static bool suits_radix(const struct target *target, const struct sort *sort) {
    return target->has_radix_sort && sort->length < RADIX_LENGTH_LIMIT &&
           sort->end_byte - sort->first_byte < merge_count_passes(target, sort);
}

void sort_add_steps(struct compiler *c, const struct sort *sort, int from, int to) {
    if (c->target->dialect == DIALECT_NONE)
        add_host_step(c, sort, from, to);
    else if (suits_radix(c->target, sort))
        radix_add_steps(c, sort, from, to);
    else
        merge_add_steps(c, sort, from, to);
}
