"""A real scheduler on the loopback, and two workers, each with a small daemon of its own."""

import contextlib
import gc
import json
import os
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from python_driver import ROOT, TIMEOUT_S, Daemon, copies, wait_until

import gpuc as xp

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
pytest.importorskip("gpuc.dask")

LIMIT = 32 << 20
# Two and a half times the limit, in chunks of 2 MiB.
SHAPE, CHUNKS = (20480, 512), (1024, 256)
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class Cluster:
    """Only the first worker is told about gpuc.dask. The scheduler has no daemon."""

    def __init__(self, stack, folder):
        def start(*words, env):
            process = subprocess.Popen([sys.executable, "-m", "dask", *words, *LOOPBACK], env=env)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        file = folder / "scheduler.json"
        nowhere = os.environ | {"GPUC_ENDPOINT": f"ipc://{folder}/none"}
        start("scheduler", "--port", "0", "--scheduler-file", file, env=nowhere)
        self.daemons, self.workers = [], []
        for name, preload in enumerate([["--preload", "gpuc.dask"], []]):
            daemon = Daemon(f"[devices]\nbackends =\n[memory]\ndevice_limit = {LIMIT}\nslab = 1M\n")
            stack.callback(daemon.stop)
            options = ["--name", f"w{name}", "--nthreads", "2", "--no-nanny", *preload]
            options += ["--scheduler-file", file, "--local-directory", folder]
            self.daemons.append(daemon)
            self.workers.append(start("worker", *options, env=daemon.env))
        self.client = stack.enter_context(
            distributed.Client(scheduler_file=file, timeout=TIMEOUT_S)
        )
        self.client.wait_for_workers(2, TIMEOUT_S)
        self.address = json.loads(file.read_text())["address"]
        # As any graph would that names one of its functions. A wheel has an entry point for this.
        self.client.submit(
            lambda: import_module("gpuc.dask") and xp.zeros(1), workers="w1"
        ).result()

    def used(self):
        return [daemon.status()["devices"][0]["memory"]["used"] for daemon in self.daemons]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory.mktemp("dask"))


def field(like):
    """Whole numbers, so that any order of summing gives the same."""
    rows, columns = (da.arange(n, chunks=c, like=like) for n, c in zip(SHAPE, CHUNKS, strict=True))
    return ((rows[:, None] * 31 + columns * columns) % 17).astype(np.float64)


def work(x):
    blurred = x.map_overlap(lambda b: np.roll(b, 1, 0) + b, depth={0: 1}, boundary="periodic")
    return [
        (x * x[::-1] + 1).sum(0),
        x[100:20000:7, 3:].max(1),
        x.rechunk((2048, 64)).map_blocks(lambda b: np.sort(b, 0))[1000::2048],
        x[:, :200].T @ x[:, 300:],
        blurred.argmax(1),
    ]


@pytest.fixture(scope="module")
def expected():
    return dask.compute(*work(field(np.empty(0))), scheduler="sync")


@pytest.mark.parametrize("worker", ["w0", "w1"])
def test_a_task_computes_its_arrays(cluster, worker):
    client = cluster.client
    large = client.submit(lambda: xp.arange(1 << 20) * 2, workers=worker, pure=False)
    corner = client.submit(lambda x: x[:4], large, workers=worker)
    bad = client.submit(lambda x: x[x[-1:]], large, workers=worker)
    assert isinstance(bad.exception(TIMEOUT_S), IndexError)
    distributed.wait(corner, TIMEOUT_S)
    assert client.nbytes([large.key, corner.key], summary=False) == {
        large.key: 8 << 20,
        corner.key: 32,
    }
    assert max(cluster.used()) >= 8 << 20
    del large, bad
    # Dask keeps a failed task's inputs in a cycle of references.
    wait_until(lambda: client.run(gc.collect) and sum(cluster.used()) < 1 << 16)
    assert corner.result().tolist() == [0, 2, 4, 6]


def test_work_on_one_worker_stays_on_its_device(cluster):
    with dask.config.set({"array.backend": "gpuc"}):
        x = da.random.default_rng(1).random((240, 256), chunks=(10, 256))
    before = copies(cluster.daemons[0].status())
    tall = x.rechunk((240, 8))  # so many pieces that Dask would by itself choose p2p
    results = [tall, (x * x[::-1]).std(0), x[:20] @ x[20:40].T, x[:30].map_overlap(np.exp, depth=1)]
    kept = cluster.client.persist(results, workers="w0")
    distributed.wait(kept, TIMEOUT_S)
    assert all(future.status == "finished" for future in distributed.futures_of(kept))
    assert not (copies(cluster.daemons[0].status()) - before).any()


def test_other_work_goes_on_as_before(cluster):
    async def coroutine():
        return 5

    x = da.arange(64, chunks=16).reshape(8, 8).rechunk((8, 2), method="p2p")
    assert x.compute().ravel().tolist() == list(range(64))
    assert cluster.client.submit(coroutine, workers="w0").result(TIMEOUT_S) == 5


def test_example(cluster):
    command = [sys.executable, ROOT / "examples/dask_cluster.py", cluster.address]
    assert subprocess.check_output(command, timeout=TIMEOUT_S) == b"in ninths: [3 2 1 0]\n"


def test_more_data_than_both_devices_hold_and_a_killed_worker(cluster, expected):
    def check(futures):
        for future, theirs in zip(futures, expected, strict=True):
            ours = future.result(TIMEOUT_S)
            assert isinstance(ours, xp.Array)
            np.testing.assert_array_equal(np.asarray(ours), theirs, strict=True)

    client = cluster.client
    x = field(xp.empty(0)).persist()
    distributed.wait(x, TIMEOUT_S)
    assert sum(client.nbytes(summary=False).values()) > 2 * LIMIT
    assert all(0 < used < LIMIT for used in cluster.used())
    check(client.compute(work(x)))

    victim = cluster.daemons[0]
    started = victim.status()["jobs"]["done"]
    gate = distributed.Event("killed")  # holds back one chunk, so that the work cannot end

    def held(block, block_id):
        if block_id == (19, 1):
            with distributed.worker_client():
                gate.wait()
        return block * 1

    futures = client.compute(work(x.map_blocks(held, meta=x._meta)))
    wait_until(lambda: victim.status()["jobs"]["done"] > started + 20)
    cluster.workers[0].kill()
    assert not futures[0].done()
    gate.set()
    check(futures)
    wait_until(lambda: cluster.used()[0] == 0)
