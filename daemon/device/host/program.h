/* A kernel arranged for the interpreter: what to do in each pass over a band of tiles, and where in
 * a thread's scratch memory each value lives. */
#pragma once

#include "base/arena.h"
#include "daemon/device/host/folds.h"
#include "daemon/device/host/loops.h"
#include "daemon/device/host/prefetch.h"
#include "daemon/device/host/scans.h"

/* A reduction adds this many tiles into a subtotal, as many subtotals into one of the next level,
 * and so on. So the rounding error of a sum grows with the logarithm of its length. */
#define SUBTOTAL_TERMS 16

enum action_kind {
    ACTION_FETCH,   /* a load, an index or a scalar */
    ACTION_SPREAD,  /* repeat an outer value for each point of its row */
    ACTION_COMPUTE, /* an op or a cast */
    ACTION_RECALL,  /* find what an earlier pass computed for this tile */
    ACTION_FOLD,    /* take a tile into a reduction's subtotals */
    ACTION_TOTAL,   /* combine the subtotals */
    ACTION_SCAN,
    ACTION_GATHER,
    ACTION_SCATTER,
    ACTION_STORE,
};

/* A scan has its carry in the places after its lanes. */
enum { SCAN_TOTALS = 1, SCAN_LOST, SCAN_PLACES };

/* Operands that a value has taken over from one of its own. */
enum { FACTOR = 2, DISPLACEMENT = 2, CONDITION = 2 };

#define EVERY_AXIS UINT32_MAX

/* An instruction, or the spread form of an outer one. It has a lane for each point of a tile or, if
 * outer, for each of its rows. */
struct value {
    const struct instruction *instruction;
    enum action_kind kind; /* what makes it */
    int operands[OP_MAX_ARITY], operand_count;
    size_t size; /* of an element */
    bool inner;
    uint32_t axes; /* a bit for each along which its lanes may differ */
    bool uniform;  /* all of a tile's lanes are equal, so one chunk stands for the rest */
    bool steady; /* the same in all tiles of one shape, so it is computed only when that changes */
    bool kept;   /* has a place for each tile of a band, so that later passes can recall it */
    /* Its first place in scratch memory, and the distance to the next: a kept value's next tile, a
     * reduction's next level of subtotals, or the next line of a store's panel. */
    size_t home, pitch;
    size_t runs; /* the place of a gather's struct lookup_runs */

    lane_loop *loop;
    const struct fold *fold;
    const struct products *products; /* of a sum of the products of operands 0 and FACTOR */
    bool finds_first;  /* of a minimum of rising positions, among those that meet CONDITION */
    bool is_displaced; /* of a gather: DISPLACEMENT, which is uniform, is added to its positions */
    scan_loop *scan;
    int store;        /* in whose buffer it can be computed, or 0 */
    bool skips_cache; /* of a store */
};

struct action {
    enum action_kind kind;
    int value;
};

struct action_list {
    struct action *actions;
    int count;
};

struct pass {
    struct action_list outer; /* once for the band */
    struct action_list inner; /* then for each of its tiles */
};

struct program {
    struct tiling tiling;
    struct value *values;
    int value_count;
    struct pass *passes;
    int pass_count;
    struct prefetch_plan prefetch;
    size_t spare; /* a place for one tile of any value, for use within an action */
    size_t scratch_size;
};

/* The program borrows `kernel` and lives in `arena`, which needs `on_failure`. */
MUST_CHECK gpuc_status program_init(struct program *program, const struct kernel *kernel,
                                    struct arena *arena);
