"""The `loader` part, within a member: examples/data_loader.py, and the same on the CPU."""

import math
import mmap
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Any, ClassVar

import arrays
import numpy as np
import torch
from example import example
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from worker import Message

loading = example("data_loader")
BATCH, STORED, CROPPED = loading.BATCH, loading.STORED, loading.CROPPED
MEAN, SPREAD = loading.MEAN[:, None, None], loading.SPREAD[:, None, None]
SHAPE = (BATCH, 3, CROPPED, CROPPED)
BATCH_BYTES = 4 * math.prod(SHAPE)

# A worker fills two batches while the trainer has a third.
SLOTS = 3
# More than any run takes.
BATCHES = 50_000
# Batches from each worker before the clock starts, which is more than they have made ahead.
WARM_UP = 6
# The pixels by which a crop is found in its image.
TELLING = 8


def augment_into(batch: Any, images: list[NDArray[Any]]) -> None:
    """An image at a time, which stays in the cache. NumPy is quicker at it than PyTorch."""
    corners = torch.randint(STORED - CROPPED + 1, (len(images), 2)).tolist()
    steps = (2 * torch.randint(2, (len(images),)) - 1).tolist()
    for image, out, (top, left), step in zip(images, batch.numpy(), corners, steps, strict=True):
        crop = image[top : top + CROPPED, left : left + CROPPED][:, ::step]
        out[...] = crop.transpose(2, 0, 1)
        out -= MEAN
        out *= 1 / SPREAD


def collate_afresh(images: list[NDArray[Any]]) -> Any:
    """Into new shared memory, as PyTorch's own collate does."""
    batch = torch.empty(0).set_(torch.UntypedStorage._new_shared(BATCH_BYTES), 0, SHAPE)
    augment_into(batch, images)
    return batch


@dataclass
class Slot:
    """A batch in shared memory that is used over and over, and so costs no page faults."""

    memory: ClassVar[Any]
    turns: ClassVar[Iterator[int]] = cycle(range(SLOTS))  # each worker has its own copy

    worker: int
    turn: int

    @classmethod
    def allocate(cls, workers: int) -> None:
        shared = mmap.mmap(-1, workers * SLOTS * BATCH_BYTES)
        cls.memory = torch.frombuffer(shared, dtype=torch.float32).view(workers, SLOTS, *SHAPE)

    @classmethod
    def collate(cls, images: list[NDArray[Any]]) -> "Slot":
        slot = cls(torch.utils.data.get_worker_info().id, next(cls.turns))
        augment_into(slot.batch(), images)
        return slot

    def batch(self) -> Any:
        return self.memory[self.worker, self.turn]

    def pin_memory(self) -> Any:
        """The DataLoader calls it."""
        return self.batch().pin_memory()


def start(mode: str, workers: int, pin: bool) -> tuple[Any, Iterator[Any]]:
    """The loader, and its batches as the trainer gets them."""
    if mode == "gpuc":
        loader = loading.make_loader(BATCHES, workers)
        return loader, map(loading.receive, loader)
    if mode == "reused":
        Slot.allocate(workers)
    collate = Slot.collate if mode == "reused" else collate_afresh
    loader = loading.make_loader(BATCHES, workers, collate, pin_memory=pin)
    return loader, (each.batch() if isinstance(each, Slot) else each for each in loader)


def place_of(crop: NDArray[Any], image: NDArray[Any]) -> tuple[int, int, int]:
    """Its top, its left and its direction. Both are by channel, row and column."""
    corners = STORED - CROPPED + 1
    rows = sliding_window_view(image[0, :corners], TELLING, axis=1)[:, :corners]
    for step in (1, -1):
        unflipped = crop[..., ::step]
        for top, left in np.argwhere(abs(rows - unflipped[0, 0, :TELLING]).max(-1) < 1e-3):
            arrays.check(unflipped, image[:, top : top + CROPPED, left : left + CROPPED])
            return top, left, step
    raise arrays.WrongResultError("an image of the batch is no crop of its original")


def check(batch: Any, images: list[NDArray[Any]]) -> None:
    normalised = ((image.transpose(2, 0, 1) - MEAN.astype(float)) / SPREAD for image in images)
    places = [place_of(*pair) for pair in zip(batch.cpu().numpy(), normalised, strict=True)]
    if any(len(set(values)) == 1 for values in zip(*places, strict=True)):
        raise arrays.WrongResultError("the crops and flips of a batch are not random")


def train(mode: str, device: str, workers: int, seconds: float) -> Message:
    """`mode` is "gpuc" or, on the CPU, says whether shared memory is "fresh" or "reused"."""
    torch.set_num_threads(1)  # its others would spin on the workers' cores
    loader, arrivals = start(mode, workers, pin=device != "cpu")

    def step() -> tuple[Any, Any]:
        batch = next(arrivals)
        return batch, batch.to(device, non_blocking=True).mean((0, 2, 3))

    for _ in range(WARM_UP * workers):
        first, means = step()
    first = first.clone()
    means.tolist()  # waits for the device
    began, batches = time.monotonic(), 0
    while time.monotonic() - began < seconds:
        last, means = step()
        batches += 1
    means.tolist()
    rate = BATCH * batches / (time.monotonic() - began)
    for batch in (first, last):
        check(batch, loader.dataset[:BATCH])
    return {"rate": rate, "arrived": "pinned" if last.is_pinned() else str(last.device)}
