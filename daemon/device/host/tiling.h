/* Cutting a kernel's domain into tiles: boxes small enough that their values stay in the nearest
 * cache. The tiles that cover the same rows form a band. A tiling depends on the kernel alone, and
 * so does the order of every sum. */
#pragma once

#include "daemon/device/host/copy.h"

struct tiling {
    const struct kernel *kernel;
    /* Whether consecutive lanes hold the same point of consecutive rows, not a row's points. */
    bool across;
    bool is_light; /* it does so little for each point that it keeps memory busy by itself */
    int64_t sides[DOMAIN_MAX_RANK];  /* of a whole tile */
    int64_t counts[DOMAIN_MAX_RANK]; /* tiles along each axis */
    int axes[DOMAIN_MAX_RANK];       /* those with a side above 1, in lane order, fastest first */
    int axis_count;
    int64_t rows, points; /* of a whole tile; `points` in each row */
    int64_t bands, band_tiles;
    /* A map of transposed operands follows them through memory: a tile is a line along axes[0].
     * A task collects up to this many lines of results in a panel, and transposes that. Else 0. */
    int64_t panel_lines;
};

struct tile {
    int64_t origin[DOMAIN_MAX_RANK], sides[DOMAIN_MAX_RANK];
    int64_t rows, points;
    uint32_t clipped; /* a bit for each axis on which the domain's edge cuts it short */
};

void tiling_init(struct tiling *tiling, const struct kernel *kernel);

/* The axes that an instruction's access depends on come first. */
static inline int rank_of(const struct kernel *kernel, const struct instruction *instruction) {
    return instruction->inner ? kernel->rank : kernel->outer_rank;
}

/* Whether the instruction's access starts at the same place in every tile. */
bool tiling_repeats(const struct tiling *tiling, const struct instruction *instruction);
/* A bit for each axis along which the instruction's access moves within a tile. */
uint32_t tiling_moving_axes(const struct tiling *tiling, const struct instruction *instruction);

/* The first sets a tile's outer axes, and the second its inner ones. */
void tile_seek_band(struct tile *tile, const struct tiling *tiling, int64_t band);
void tile_seek_in_band(struct tile *tile, const struct tiling *tiling, int64_t index);

/* The position of the access's first element in the tile, less `access->offset`. */
static inline int64_t tile_position(const struct tile *tile, const struct tiling *tiling,
                                    const struct instruction *instruction) {
    int64_t position = 0;
    for (int axis = 0; axis < rank_of(tiling->kernel, instruction); axis++)
        position += tile->origin[axis] * instruction->access->strides[axis];
    return position;
}

/* The access's pattern, which is the same in all tiles that are clipped alike. */
void tile_trace(const struct tile *tile, const struct tiling *tiling,
                const struct instruction *instruction, struct pattern *pattern);
/* Cuts the tile's lanes into equal runs, as long as they can be without moving along any of `axes`.
 * Gives the access's pattern within a run, and that of the runs' first lanes. */
void tile_cut_runs(const struct tile *tile, const struct tiling *tiling,
                   const struct instruction *instruction, uint32_t axes, struct pattern *run,
                   struct pattern *starts);
