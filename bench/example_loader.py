"""The `loader` part, within a member: examples/data_loader.py, and the same on the CPU."""

import time
from collections.abc import Callable, Iterator
from typing import Any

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

# More than any run takes.
BATCHES = 50_000
# Batches from each worker before the clock starts, which is more than they have made ahead.
WARM_UP = 6
# The pixels by which a crop is found in its image.
TELLING = 8


def collate_on_cpu(images: list[NDArray[Any]]) -> Any:
    """Writes straight to shared memory, as PyTorch's own collate does, an image at a time."""
    shape = (len(images), 3, CROPPED, CROPPED)
    storage = torch.UntypedStorage._new_shared(4 * int(np.prod(shape)))
    batch = torch.empty(0, dtype=torch.float32).set_(storage, 0, shape)
    corners = torch.randint(STORED - CROPPED + 1, (len(images), 2)).tolist()
    steps = (2 * torch.randint(2, (len(images),)) - 1).tolist()
    for image, out, (top, left), step in zip(images, batch.numpy(), corners, steps, strict=True):
        crop = image[top : top + CROPPED, left : left + CROPPED][:, ::step]
        out[...] = crop.transpose(2, 0, 1)
        out -= MEAN
        out *= 1 / SPREAD
    return batch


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


def train(ours: bool, device: str, workers: int, seconds: float) -> Message:
    torch.set_num_threads(1)  # its others would spin on the workers' cores
    receive: Callable[[Any], Any] = loading.receive if ours else lambda batch: batch
    options = {} if ours else {"collate_fn": collate_on_cpu, "pin_memory": device != "cpu"}
    loader = loading.make_loader(BATCHES, workers, **options)
    arrivals: Iterator[Any] = map(receive, loader)

    def step() -> tuple[Any, Any]:
        batch = next(arrivals)
        return batch, batch.to(device, non_blocking=True).mean((0, 2, 3))

    for _ in range(WARM_UP * workers):
        first, means = step()
    means.tolist()  # waits for the device
    start, batches = time.monotonic(), 0
    while time.monotonic() - start < seconds:
        last, means = step()
        batches += 1
    means.tolist()
    rate = BATCH * batches / (time.monotonic() - start)
    for batch in (first, last):
        check(batch, loader.dataset[:BATCH])
    return {"rate": rate, "arrived": "pinned" if last.is_pinned() else str(last.device)}
