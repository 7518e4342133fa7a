"""PyTorch's CUDA graphs."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

# Calls before a capture, in which libraries and compilers set themselves up.
WARM_UP_CALLS = 3


@cache
def own_stream() -> Any:
    """Becomes the current one. It serves everything, since cuBLAS keeps a workspace for each."""
    cuda = import_module("torch").cuda
    cuda.init()
    stream = cuda.Stream()
    cuda.set_stream(stream)
    return stream


def captured(work: Callable[[], None]) -> Callable[[], None]:
    """The graph knows only the addresses of its tensors, so the caller must keep them alive."""
    cuda = import_module("torch").cuda
    graph = cuda.CUDAGraph()
    with cuda.graph(graph, stream=own_stream()):
        work()
    replay: Callable[[], None] = graph.replay
    return replay
