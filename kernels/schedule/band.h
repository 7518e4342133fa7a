/* Band: a row kernel between two small products, either of which may be absent. A group has a band
 * of the rows of one matrix. The first product gives their points, and the last takes the points as
 * its terms, so attention's product, softmax and product touch no memory between them. */

#define ROW_LANES 1
#define TEAM_STRIDE 1
#include "schedule/loops.h"

#include "band/multiply.h"

/* A team's row, in a matrix of the stack. */
struct seat {
    u32 matrix;
    i32 row;
    bool is_taken;
};

INLINE struct seat find_seat(u32 group, i32 m) {
    const u32 bands = (m + ROWS_PER_GROUP - 1) / ROWS_PER_GROUP;
    const i32 row = group % bands * ROWS_PER_GROUP + (u32)THREAD / TEAM;
    const struct seat seat = {group / bands, row, row < m};
    return seat;
}

#define BEGIN_BAND(row_count, length, word)                                                        \
    GLOBAL const u64 *const arguments = table + first_word + (u64)JOB * row_words;                 \
    LOCAL_STORAGE u64 exchanged[2 * GROUP_SIZE] __attribute__((aligned(16)));                      \
    LOCAL_STORAGE f32 band[2][ROWS_PER_GROUP][ROW_PITCH] __attribute__((aligned(16)));             \
    LOCAL_STORAGE f32 block[BAND_SIDE * BLOCK_PITCH] __attribute__((aligned(16)));                 \
    LOCAL f32 *const terms = band[0][THREAD / TEAM], *const results = band[1][THREAD / TEAM];      \
    const struct seat seat = find_seat(GROUP, (i32)arguments[word + BAND_WORD_M]);                 \
    const idx row = seat.is_taken ? seat.matrix * WORD(word + BAND_WORD_M) + seat.row : row_count; \
    const struct place me = place_in_part(row_count, length, length, row, 0, MEMBER);              \
    idx step = me.first

/* This starts the loads of its first block. */
#define OPEN_PRODUCT(name, T, word, right, rows)                                                   \
    struct product name;                                                                           \
    u32 name##_held[HELD];                                                                         \
    open_product(&name, name##_held, arguments + word, seat.matrix, SLAB_OF(right), SLAB_OF(rows), \
                 FORMAT_##T)

#define narrow_to_f32(sum) (sum)
#define widen_from_f32(term) (term)

#define OPEN_FIRST(T, word) OPEN_PRODUCT(first, T, word, _matrix, _vectors)
#define MULTIPLY_FIRST()                                                                           \
    read_terms(terms, &first, seat.row, seat.is_taken ? first.k : 0);                              \
    multiply_band(results, terms, block, &first, first_held)
#define PRODUCTS(T, lanes) lanes[0] = narrow_to_##T(results[POINT])

#define OPEN_LAST(T, word) OPEN_PRODUCT(last, T, word, _last_matrix, _results)
#define GIVE_TERM(T, value) terms[POINT] = widen_from_##T(value)
#define MULTIPLY_LAST(T)                                                                           \
    pad_terms(terms, (i32)me.end);                                                                 \
    multiply_band(results, terms, block, &last, last_held);                                        \
    ROLLED for (i32 column = MEMBER; seat.is_taken && column < last.n; column += TEAM) {           \
        const u64 address = address_of(last.rows, seat.row, column);                               \
        *LOCATE(T, last.rows.slab, address) = narrow_to_##T(results[column]);                      \
    }
