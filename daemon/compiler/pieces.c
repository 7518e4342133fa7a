/* A library's call cannot be interrupted, so a long product is cut into blocks of its result,
 * between which other jobs can run. No sum is cut, and the blocks depend only on the shapes and the
 * target. */
#include "daemon/compiler/passes.h"

#define MOST_PIECES 256
/* Blocks start at multiples of a library's largest tile, which keeps their alignment too. */
#define TILE_SIDE 256

/* The float32 multiply-adds that each unit is given in a piece: about 1.5 ms of a GPU, or 20 ms of
 * a CPU. Tensor cores do this many times as much of a half type. */
static const int64_t unit_work[] = {
    [DIALECT_NONE] = 1 << 30, [DIALECT_CUDA] = 5 << 26, [DIALECT_OPENCL] = 1 << 27};
#define HALF_SPEEDUP 16
/* However long its sums, a block with no more results than this for each unit is left whole: its
 * halves would leave many units idle. */
#define UNIT_RESULTS ((int64_t)48 * 1024)

static int64_t most_results(const struct target *target, const struct matmul *matmul) {
    gpuc_dtype dtype = (gpuc_dtype)matmul->dtype;
    int64_t work = unit_work[target->dialect];
    if (dtype_is_half(dtype))
        work *= HALF_SPEEDUP;
    if (dtypes[dtype].kind == KIND_COMPLEX)
        work /= 4;
    return target->units * max64(work / matmul->k, UNIT_RESULTS);
}

static int64_t half_side(int64_t side) {
    return ceil_div(side, (int64_t)2 * TILE_SIDE) * TILE_SIDE;
}

static int64_t count_pieces(const struct matmul *whole, const struct matmul *piece) {
    return ceil_div(whole->batch, piece->batch) * ceil_div(whole->m, piece->m) *
           ceil_div(whole->n, piece->n);
}

/* Halves the batch, and then the longer side: a square reads the least for its work. */
static struct matmul largest_piece(const struct target *target, const struct matmul *whole) {
    struct matmul piece = *whole;
    while (piece.batch * piece.m * piece.n > most_results(target, whole) &&
           2 * count_pieces(whole, &piece) <= MOST_PIECES) {
        if (piece.batch > 1)
            piece.batch = ceil_div(piece.batch, 2);
        else if (max64(piece.m, piece.n) <= TILE_SIDE)
            break;
        else if (piece.m >= piece.n)
            piece.m = half_side(piece.m);
        else
            piece.n = half_side(piece.n);
    }
    return piece;
}

void matmul_add_steps(struct compiler *c, struct step whole) {
    const struct matmul *all = &whole.matmul, size = largest_piece(c->target, all);
    int64_t down = ceil_div(all->m, size.m), along = ceil_div(all->n, size.n);
    for (int64_t index = count_pieces(all, &size); index-- > 0;) {
        int64_t t = index / along / down * size.batch;
        int64_t i = index / along % down * size.m, j = index % along * size.n;
        struct step *step = plan_add_step(c->plan);
        *step = whole;
        struct matmul *piece = &step->matmul;
        piece->batch = min64(size.batch, all->batch - t);
        piece->m = min64(size.m, all->m - i);
        piece->n = min64(size.n, all->n - j);
        piece->a.offset = matrix_position(&all->a, t, i, 0);
        piece->b.offset = matrix_position(&all->b, t, 0, j);
        piece->c.offset = matrix_position(&all->c, t, i, j);
    }
}
