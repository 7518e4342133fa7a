"""dask_cluster.py [SCHEDULER]: smooths a random field, and finds its columns' covariances.

Without a scheduler's address it runs on threads. With one, each worker uses its machine's daemon:

    dask scheduler
    dask worker tcp://SCHEDULER:8786 --preload gpuc.dask --nthreads 2
"""

import sys

import dask
import dask.array as da
import numpy as np

import gpuc as xp
import gpuc.dask


def smooth(block: xp.Array) -> xp.Array:
    sides: xp.Array = xp.roll(block, 1, axis=1) + xp.roll(block, -1, axis=1)
    return (block + sides) / 3


def main() -> None:
    with dask.config.set({"array.backend": "gpuc"}):
        field = da.random.default_rng(1).standard_normal((65536, 128), chunks=(4096, 64))
    field = field.map_overlap(smooth, depth={1: 1}, boundary="periodic")
    field -= field.mean(axis=0)
    covariance = field.T @ field / len(field)
    first_row = covariance[0, :4].to_backend("numpy").compute()
    print("in ninths:", np.rint(9 * first_row).astype(int))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        from distributed import Client

        with Client(sys.argv[1]):
            main()
    else:
        main()
