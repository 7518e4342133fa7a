"""data_loader.py [BATCHES]: forked PyTorch workers crop, flip and normalise images on the device.

A worker sends the trainer only a token. On CUDA the batch then never leaves the GPU.
"""

import sys
from typing import Any

import numpy as np
import torch

import gpuc as xp

BATCH, STORED, CROPPED = 32, 256, 224
MEAN = np.array([123.7, 116.3, 103.5], np.float32)
SPREAD = np.array([58.4, 57.1, 57.4], np.float32)

# It has no seed, so each forked worker draws its own numbers.
rng = xp.random.default_rng()


@xp.compile
def augment(images: Any) -> Any:
    """From bytes by image, row, column and channel, to floats by image, channel, row and column."""
    top, left = rng.integers(0, STORED - CROPPED + 1, (2, len(images), 1, 1))
    steps = xp.arange(CROPPED)
    columns = xp.where(rng.random((len(images), 1, 1)) < 0.5, steps[::-1], steps)
    crops = images[xp.arange(len(images))[:, None, None], top + steps[:, None], left + columns]
    return xp.moveaxis((crops - MEAN) / SPREAD, -1, 1)


def collate(images: list[Any]) -> str:
    return xp.share(augment(np.stack(images)))


def receive(token: str) -> Any:
    return torch.from_dlpack(xp.claim(token))


def make_loader(batches: int, workers: int = 4, collate_fn: Any = collate, **options: Any) -> Any:
    noise = np.random.default_rng(0).integers(0, 256, (BATCH, STORED, STORED, 3), np.uint8)
    options |= {"num_workers": workers, "multiprocessing_context": "fork"}
    return torch.utils.data.DataLoader(
        list(noise) * batches, BATCH, collate_fn=collate_fn, **options
    )


def main(batches: int = 100) -> None:
    means = [receive(token).mean((0, 2, 3)) for token in make_loader(batches)]
    print("channel means:", *(f"{mean:.2f}" for mean in torch.stack(means).mean(0)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
