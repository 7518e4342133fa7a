/* Skinny products: which products are, and how threads share them. See kernels/schedule/skinny.h.
 */
#include "daemon/compiler/passes.h"
#include "kernels/skinny/words.h"

/* ---- What may be tuned ---- */

#define USUAL_GROUP_SIZE 256
/* How many vectors, of all its jobs together, a group multiplies. Each takes 1 KiB of local memory
 * for a half type, 4 KiB for f32 and 8 KiB for f64, of CUDA's 48 KiB or OpenCL's 32. */
#define MMA_COLUMNS 48
#define PORTABLE_MMA_COLUMNS 16
#define FLOAT32_COLUMNS 8
#define FLOAT64_COLUMNS 4
/* The blocks of 64 bytes that a thread has in flight; a power of two. */
#define BLOCKS_IN_FLIGHT 2
/* Tiles are narrowed until there are this many for each unit, and none is larger than this. */
#define TILES_PER_UNIT 4
#define MOST_TILE_BYTES ((int64_t)MIB)
/* Every tile reads all of those vectors. So one of up to this size keeps two lines for each. */
#define BRIEF_TILE_BYTES ((int64_t)(64 * KIB))
/* A smaller matrix is read by each job for itself, so jobs need not share it to be batched. */
#define COMMON_BYTES ((int64_t)(256 * KIB))
/* A larger one is not expected to be in a cache. */
#define STREAMING_BYTES ((int64_t)(16 * MIB))

/* A fused reduction does as well below these sizes. */
#define LEAST_RESULTS 8
#define LEAST_LENGTH 16
#define LEAST_ELEMENTS 8192
/* Groups do not share a sum, so a split reduction does better with sums that are long and few. */
#define SHORT_LENGTH 4096
#define LENGTH_PER_RESULT 16
#define MOST_LENGTH 32768
#define FEW_VECTORS 16
/* More vectors are taken in shifts, each of which reads the matrix. A library does that work
 * sooner, so it must be brief: the gains are the launches of what follows, and of the jobs of a
 * batch. */
#define MOST_SHIFTS 4
#define MOST_BYTES_OF_SHIFTS ((int64_t)(10 * MIB))

/* ---- What the kernels take for granted ---- */

#define PIECE_BYTES 16
#define QUAD 4
#define LEAST_MEMBERS 4
#define WARP 32
#define MMA_STRETCH 512
#define FMA_STRETCH 1024
/* A sum of this many terms, one after another, is still accurate. */
#define LONGEST_CHAIN 32

static int64_t most_columns(const struct target *target, gpuc_dtype dtype) {
    if (dtype_is_half(dtype))
        return target->dialect == DIALECT_CUDA ? MMA_COLUMNS : PORTABLE_MMA_COLUMNS;
    return dtype == GPUC_FLOAT32 ? FLOAT32_COLUMNS : FLOAT64_COLUMNS;
}

/* How many of a job's vectors a group has room for: a power of two. */
static int64_t vectors_of_shift(const struct target *target, const struct skinny *product) {
    int64_t most = ceil_pow2(most_columns(target, (gpuc_dtype)product->dtype) + 1) / 2;
    return min64(ceil_pow2(product->vectors.count), most);
}

static int64_t count_shifts(const struct target *target, const struct skinny *product) {
    return ceil_div(product->vectors.count, vectors_of_shift(target, product));
}

static bool are_few(const struct target *target, const struct skinny *product) {
    return product->vectors.count <=
           min64(most_columns(target, (gpuc_dtype)product->dtype), FEW_VECTORS);
}

static bool are_brief_shifts(const struct target *target, const struct skinny *product) {
    int64_t shifts = count_shifts(target, product);
    int64_t bytes = product->matrix.count * product->length * (int64_t)dtypes[product->dtype].size;
    return shifts <= MOST_SHIFTS && bytes <= MOST_BYTES_OF_SHIFTS / shifts;
}

bool skinny_suits(const struct target *target, const struct skinny *product) {
    gpuc_dtype dtype = (gpuc_dtype)product->dtype;
    int64_t results = product->matrix.count, length = product->length;
    return target->dialect != DIALECT_NONE && target->max_group_size >= LEAST_GROUP_SIZE &&
           dtypes[dtype].kind == KIND_FLOAT &&
           (are_few(target, product) || are_brief_shifts(target, product)) &&
           results >= LEAST_RESULTS && length >= LEAST_LENGTH && length <= MOST_LENGTH &&
           results * length >= LEAST_ELEMENTS &&
           (length <= SHORT_LENGTH || length / LENGTH_PER_RESULT <= results);
}

static bool is_packed_along(const struct lines *lines, int64_t length, int64_t depth) {
    return lines->term_stride == 1 && (lines->offset | lines->line_stride | length) % depth == 0;
}

static bool is_packed_across(const struct lines *lines) {
    return lines->line_stride == 1 &&
           (lines->offset | lines->term_stride | lines->count) % QUAD == 0;
}

/* How many threads share each sum: the fewest, and so the widest tile, that keep the device busy,
 * the sums accurate and a group short. */
static int64_t choose_members(const struct target *target, const struct skinny *product,
                              const struct skinny_tiling *tiling) {
    int64_t size = (int64_t)dtypes[product->dtype].size, length = product->length;
    bool is_half = dtype_is_half((gpuc_dtype)product->dtype);
    int64_t least_quads = is_half ? WARP / QUAD : tiling->streams && tiling->is_across ? 4 : 2;
    int64_t members = LEAST_MEMBERS;
    for (; members * least_quads < tiling->group_size; members *= 2) {
        int64_t results = QUAD * tiling->group_size / members;
        bool stays_wide = !are_few(target, product) &&
                          results <= 2 * tiling->vectors * tiling->shifts &&
                          results * length * size <= BRIEF_TILE_BYTES;
        bool is_too_wide =
            (product->matrix.count < results * TILES_PER_UNIT * target->units && !stays_wide) ||
            results * length * size > MOST_TILE_BYTES ||
            (!is_half && min64(length, FMA_STRETCH) > LONGEST_CHAIN * members);
        if (!is_too_wide || members * PIECE_BYTES >= length * size)
            break;
    }
    return members;
}

struct skinny_tiling skinny_choose_tiling(const struct target *target,
                                          const struct skinny *product) {
    const struct lines *matrix = &product->matrix;
    gpuc_dtype dtype = (gpuc_dtype)product->dtype;
    bool is_half = dtype_is_half(dtype);
    int64_t size = (int64_t)dtypes[dtype].size, depth = PIECE_BYTES / size;
    int64_t length = product->length, bytes = matrix->count * length * size;
    struct skinny_tiling tiling = {
        .product = product,
        .group_size = min64(USUAL_GROUP_SIZE, max64(target->max_group_size, is_half ? WARP : 0)),
        .vectors = vectors_of_shift(target, product),
        .shifts = count_shifts(target, product),
        .is_across = llabs(matrix->line_stride) < llabs(matrix->term_stride),
        .vectors_are_packed = is_packed_along(&product->vectors, length, depth),
        .streams = bytes >= STREAMING_BYTES,
    };
    tiling.matrix_is_packed =
        tiling.is_across ? is_packed_across(matrix) : is_packed_along(matrix, length, depth);
    tiling.jobs = bytes < COMMON_BYTES ? 1 : most_columns(target, dtype) / tiling.vectors;

    int64_t members = choose_members(target, product, &tiling);
    tiling.results = QUAD * tiling.group_size / members;
    int64_t longest = is_half ? MMA_STRETCH : min64(FMA_STRETCH, LONGEST_CHAIN * members);
    /* The shuffle of a half type's pieces in local memory needs eight of them. */
    tiling.stretch = min64(longest, max64(ceil_pow2(length), max64(members, 8) * depth));
    tiling.items = min64(BLOCKS_IN_FLIGHT, tiling.stretch / (members * depth));
    tiling.is_short = length <= tiling.items * members * depth;
    tiling.is_long = length > tiling.stretch;
    return tiling;
}

/* Tensor cores take the time that the matrix takes to come, from a cache if the vectors are many.
 */
int64_t skinny_operations(const struct skinny *product) {
    enum { TERMS_FROM_CACHE = 128 };
    int64_t count = product->vectors.count;
    if (!dtype_is_half((gpuc_dtype)product->dtype))
        return product->length;
    return product->length / (count > FEW_VECTORS ? TERMS_FROM_CACHE : count);
}

void skinny_add_words(struct plan *plan, struct step *step, const struct instruction *instruction) {
    const struct skinny *product = instruction->skinny;
    size_t size = dtypes[product->dtype].size;
    table_add_address(plan, step, instruction->matrix_buffer,
                      (size_t)product->matrix.offset * size);
    table_add_address(plan, step, instruction->buffer, (size_t)product->vectors.offset * size);
    const int64_t words[SKINNY_WORD_COUNT] = {
        [SKINNY_WORD_RESULT_COUNT] = product->matrix.count,
        [SKINNY_WORD_VECTOR_COUNT] = product->vectors.count,
        [SKINNY_WORD_LENGTH] = product->length,
        [SKINNY_WORD_MATRIX_LINE_STRIDE] = product->matrix.line_stride,
        [SKINNY_WORD_MATRIX_TERM_STRIDE] = product->matrix.term_stride,
        [SKINNY_WORD_VECTORS_LINE_STRIDE] = product->vectors.line_stride,
        [SKINNY_WORD_VECTORS_TERM_STRIDE] = product->vectors.term_stride,
    };
    table_add_words(plan, &words[SKINNY_WORD_RESULT_COUNT],
                    SKINNY_WORD_COUNT - SKINNY_WORD_RESULT_COUNT);
}
