"""member.py LIBRARY [DEVICE]: Python processes in the `many` suite. driver.c is the same for C.

It speaks as worker.py does. The first process only imports the library, which is slow, and forks
the members of a crowd, which do the work. Times are nanoseconds of CLOCK_MONOTONIC.

    do       with                                     answer
    hello                                             version, or absent: why
    fork     count, socket, environment               pid, and the same from each child on `socket`
    reap     pids                                     (when those children are killed and gone)
    publish  name, array                              (only gpuc)
    prepare  name, workload, text, inputs (one
             array), weights (name and array, by
             variable), mode
    loop     name, first, depth, start, end,          times, result (arrays); from gpuc also device
             times, result (paths)
    move     array, pinned, rounds                    up, down (seconds, one number a round)
    call     function (MODULE.NAME), arguments        what it returns (only Python)

`mode` is "plain" for code as it is written, "replayed" for a prepared program or a CUDA graph, and
"compiled" for a CUDA graph of what torch.compile makes. For `embed`, gpuc and PyTorch run their own
code in place of the text.

`loop` runs jobs from `start` until one finishes after `end`, on each input in turn from `first`.
Only C can keep a `depth` of more than one in flight. `times` has the moment when it began, then
when each job finished, and `result` is that of the last job.
"""

import gc
import importlib
import os
import signal
import socket
import sys
import time
from array import array
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from unittest import mock

import arrays
import encoder
import numpy as np
from capture import WARM_UP_CALLS, captured, own_stream
from example import example
from numpy.typing import NDArray
from peers import NumPy, PyTorch, TorchCompile
from programs import as_function
from spellings import casts
from worker import Message, claim_stdout, serve


@dataclass
class Prepared:
    inputs: list[Any]
    job: Callable[[Any], NDArray[Any]]  # from host memory to host memory


class Member:
    """NumPy's, and the base of the others."""

    def __init__(self) -> None:
        self.prepared: dict[str, Prepared] = {}

    def import_library(self) -> str:
        return np.__version__

    def build(
        self, workload: str, text: str, xs: NDArray[Any], weights: Message, mode: str
    ) -> Prepared:
        program = NumPy().compile(text, ["x", *weights])
        values = [arrays.load(weight["array"]) for weight in weights.values()]
        return Prepared(list(xs), lambda x: program(x, *values))

    def hello(self) -> Message:
        try:
            version = self.import_library()
        except ModuleNotFoundError as error:
            return {"absent": str(error)}
        gc.freeze()  # or each child's collector would copy every page
        return {"version": version}

    def fork(self, count: int, socket: str, environment: dict[str, str]) -> Message:
        for _ in range(count):
            if os.fork() == 0:
                os.environ.update(environment)
                serve_harness(self, socket)
        return {"pid": os.getpid()}

    def reap(self, pids: list[int]) -> Message:
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        for pid in pids:
            os.waitpid(pid, 0)
        return {}

    def prepare(
        self,
        name: str,
        workload: str,
        text: str,
        inputs: arrays.Stored,
        weights: Message,
        mode: str,
    ) -> Message:
        self.prepared[name] = self.build(workload, text, arrays.load(inputs), weights, mode)
        return {}

    def call(self, function: str, arguments: Message) -> Message:
        module, name = function.split(".")
        answer: Message = getattr(importlib.import_module(module), name)(**arguments)
        return answer

    def loop(
        self, name: str, first: int, depth: int, start: int, end: int, times: str, result: str
    ) -> Message:
        if depth != 1:
            raise ValueError("Python runs one job at a time")
        job, clock = self.prepared[name].job, time.monotonic_ns
        turns = islice(cycle(self.prepared[name].inputs), first, None)
        time.sleep(max(start - clock(), 0) / 1e9)
        moments = array("q", [clock()])
        note = moments.append
        for x in turns:
            output = job(x)
            note(now := clock())
            if now >= end:
                break
        return {
            "times": arrays.store(np.array(moments), Path(times)),
            "result": arrays.store(np.asarray(output), Path(result)),
        }


def encode_as_example(ids: Any, *weights: Any) -> Any:
    return example("minilm").encode(encoder.by_name(weights), ids, len(ids))


class GpucMember(Member):
    def __init__(self, device: str | None = None) -> None:
        super().__init__()
        self.device = device
        self.lifelong = ExitStack()

    def import_library(self) -> str:
        self.xp: Any = importlib.import_module("gpuc")
        if self.device:
            self.lifelong.enter_context(self.xp.policy(device=self.device, fallback=False))
        return str(self.xp.__version__)

    def publish(self, name: str, array: arrays.Stored) -> Message:
        self.xp.publish(name, arrays.mapped(array), persist=False)
        return {}

    def build(
        self, workload: str, text: str, xs: NDArray[Any], weights: Message, mode: str
    ) -> Prepared:
        xp, published = self.xp, [weight["name"] for weight in weights.values()]
        names = vars(xp) | casts(lambda x, dtype: x.astype(arrays.dtype_named(dtype)))
        is_encoder = workload == encoder.NAME
        program = encode_as_example if is_encoder else as_function(text, ["x", *weights], names)
        if mode == "plain":
            values = list(map(xp.get, published))
            return Prepared(list(xs), lambda x: np.asarray(program(xp.asarray(x), *values)))
        compiled = xp.compile(lambda x: program(x, *map(xp.get, published)))
        return Prepared(list(xs), lambda x: np.asarray(compiled(x)))

    def loop(self, *arguments: Any, **details: Any) -> Message:
        """Falling back is an error, so the jobs ran where they were told to."""
        return super().loop(*arguments, **details) | {"device": self.device or "any"}


class TorchMember(Member):
    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = device

    def import_library(self) -> str:
        self.peers = {False: PyTorch(), True: TorchCompile()}
        for peer in self.peers.values():
            peer.device = self.device
        self.torch = self.peers[False].torch
        self.torch.set_num_threads(1)
        # This spares each child seconds. But it asks whether there is a GPU, and a child cannot use
        # CUDA if its parent has so much as counted the devices.
        with mock.patch.object(self.torch.cuda, "is_available", lambda: True):
            importlib.import_module("torch._inductor.compile_fx")
        return self.peers[False].version

    def pinned_like(self, tensor: Any) -> Any:
        return self.torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)

    def function_of_x(
        self, workload: str, text: str, weights: Message, compiled: bool
    ) -> Callable[[Any], Any]:
        peer = self.peers[compiled]
        values = [peer.to_device(arrays.mapped(weight["array"])) for weight in weights.values()]
        if workload == encoder.NAME:
            import encoder_torch

            return encoder_torch.encoder(encoder.by_name(values), compiled)
        program = peer.compile(text, ["x", *weights])

        def run(x: Any) -> Any:
            results = program(x, *values)
            return results[-1] if isinstance(results, tuple) else results

        return run

    def build(
        self, workload: str, text: str, xs: NDArray[Any], weights: Message, mode: str
    ) -> Prepared:
        """The copy in, the program and the copy out: on a GPU and unless plain, one CUDA graph."""
        stream = None if self.device == "cpu" else own_stream()
        run = self.function_of_x(workload, text, weights, mode == "compiled")
        if stream is None:
            return Prepared(list(map(self.torch.from_numpy, xs)), run)

        x = self.peers[False].to_device(xs[0])
        for _ in range(WARM_UP_CALLS):
            output = run(x)
        pinned_in, pinned_out = self.pinned_like(x), self.pinned_like(output)

        def issue() -> None:
            x.copy_(pinned_in, non_blocking=True)
            pinned_out.copy_(run(x), non_blocking=True)

        launch, wait = issue if mode == "plain" else captured(issue), stream.synchronize

        # Memory views are Python's quickest copies.
        result = pinned_out.numpy().copy()
        into, out_of, kept = map(as_bytes, (pinned_in.numpy(), pinned_out.numpy(), result))

        # The graph knows only the addresses of its tensors, so the job keeps them alive.
        def job(given: memoryview, _alive: object = (x, run)) -> Any:
            into[:] = given
            launch()
            wait()
            kept[:] = out_of
            return result

        return Prepared(list(map(as_bytes, xs)), job)

    def move(self, array: arrays.Stored, pinned: bool, rounds: int) -> Message:
        torch = self.torch
        source = torch.from_numpy(arrays.load(array))
        on_device = torch.empty_like(source, device=self.device)
        back = self.pinned_like(source) if pinned else torch.empty_like(source)
        if pinned:
            source = self.pinned_like(source).copy_(source)

        def seconds_to_copy(to: Any, tensor: Any) -> float:
            start = time.perf_counter()
            to.copy_(tensor, non_blocking=pinned)
            torch.cuda.synchronize()
            return time.perf_counter() - start

        up = [seconds_to_copy(on_device, source) for _ in range(rounds)]
        down = [seconds_to_copy(back, on_device) for _ in range(rounds)]
        if not torch.equal(back, source):
            raise arrays.WrongResultError("the array came back changed")
        return {"up": up, "down": down}


def as_bytes(values: NDArray[Any]) -> memoryview:
    return values.reshape(-1).data.cast("B")


def serve_harness(member: Member, path: str) -> None:
    """The life of a forked child."""
    try:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(path)
        answers = connection.makefile("w")
        print(f'{{"pid": {os.getpid()}}}', file=answers, flush=True)
        serve(member, connection.makefile("r"), answers)
    finally:
        os._exit(0)


if __name__ == "__main__":
    library = {"NumPy": Member, "gpuc": GpucMember, "PyTorch": TorchMember}[sys.argv[1]]
    serve(library(*sys.argv[2:]), sys.stdin, claim_stdout())
