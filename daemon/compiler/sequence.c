/* Running folds along an axis. */
#include "daemon/compiler/passes.h"

/* Along memory, a team holds its part in registers, and parts can follow on from each other only
 * where a group may wait for earlier ones. Across memory one thread adds term by term, so the axis
 * is short enough to stay accurate. */
int64_t longest_scan(const struct target *target, bool along_memory) {
    if (target->dialect == DIALECT_NONE)
        return 16384;
    if (!along_memory)
        return 64;
    return target->groups_start_in_order ? INT64_MAX : 16 * min64(target->max_group_size, 256);
}

/* A longer axis is cut into blocks, each of which starts from the scan of the totals before it. The
 * order of summation so depends on the shape alone. */
struct value *lower_scan(struct compiler *c, enum op op, struct value *a, struct along along) {
    struct ir *ir = &c->ir;
    int64_t block = longest_scan(c->target, along.after == 1), after = along.after;
    if (along.length <= block)
        return ir_scan(ir, op, a, along.length, after, NULL);

    int64_t blocks = along.length / block, rest = along.length % block;
    struct layout whole_blocks = along_range(along, 0, blocks * block);
    struct layout by_block = {{4, {along.before, blocks, after, block}},
                              {along.length * after, block * after, 1, after},
                              0};
    struct value *totals = ir_reduce(ir, op, ir_view(ir, a, &by_block), block);

    /* The identity, then the running totals. */
    struct along starts = {along.before, blocks + 1, after};
    int64_t size = starts.before * starts.length * after;
    struct layout first = along_range(starts, 0, 1), others = along_range(starts, 1, blocks);
    struct value *start =
        ir_write(ir, NULL, size, &first,
                 ir_repeat(ir, ir_identity(ir, op, a->is.dtype), along.before * after));
    start = ir_write(ir, start, size, &others,
                     lower_scan(c, op, totals, (struct along){along.before, blocks, after}));

    struct layout block_starts = {
        {4, {along.before, blocks, block, after}}, {first.strides[0], after, 0, 1}, 0};
    struct value *result = ir_scan(ir, op, ir_view(ir, a, &whole_blocks), block, after,
                                   ir_view(ir, start, &block_starts));
    if (rest == 0)
        return result;
    struct layout tail = along_range(along, blocks * block, rest);
    struct layout tail_start = {tail.shape, {first.strides[0], 0, 1}, blocks * after};
    return ir_write(
        ir, ir_write(ir, NULL, a->is.size, &whole_blocks, result), a->is.size, &tail,
        ir_scan(ir, op, ir_view(ir, a, &tail), rest, after, ir_view(ir, start, &tail_start)));
}

struct value *lower_cumulative(struct compiler *c, const struct lowering *node) {
    enum op op = node->op == OP_cumulative_sum ? OP_add : OP_multiply;
    gpuc_dtype dtype = working_dtype(op, node->outcome.type.dtype);
    return lower_scan(c, op, lower_convert(c, node->operands[0].value, dtype),
                      along_axis(&node->outcome.type.shape, node->outcome.axis));
}
