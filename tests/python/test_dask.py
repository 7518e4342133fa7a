"""gpuc arrays as the chunks of dask.array, on Dask's threads."""

import functools
import pickle
import subprocess
import sys

import numpy as np
import pytest
from comparing import leaves, lines
from python_driver import ROOT, TIMEOUT_S, Daemon, copies, own_status

import gpuc as xp

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
pytest.importorskip("gpuc.dask")

# Each chunk is under 64 KiB, so that a copy of it would count even where memory is unified.
CHUNKS = (50, 40)
X = np.random.default_rng(0).random((120, 100))
DATA = {"x": X, "n": np.where(X < 0.01, np.nan, X).astype(np.float32), "i": (X * 9).astype(int)}

WORK = {
    "elementwise": """
        x * x - i / 2 + 1, -(x**2), (x > 0.5) & (i != 3), da.add(x, 1, dtype="f4"), x + x[0]
        da.where(x > 0.5, x, 0), x.astype("f4"), x.clip(0.2, 0.7), da.round(x, 2), divmod(x, 0.3)
        da.exp(x), np.log1p(x), da.hypot(x, n), da.fmax(n, 0.5), da.cbrt(x), da.modf(x * 3)
        da.isclose(x, n), da.nan_to_num(n), da.select([x > 0.5], [x]), da.zeros_like(x) + x
    """,
    "reductions": """
        x.sum(), x.sum(0), x.prod(1, keepdims=True), i.sum(dtype="f4"), x.min(), x.max(1)
        x.mean(), i.mean(0), x.var(), x.std(0, ddof=1), da.moment(x, 4, axis=0), da.ptp(x)
        (x > 0.5).any(0), (x > 0.5).all(), da.count_nonzero(i, 1), da.average(x, 0, x)
        x.argmax(), x.argmin(0), x.argmax(1), da.topk(x, 2), da.argtopk(x, -2, 0)
        da.nansum(n), da.nanmean(n, 0), da.nanstd(n, 1), da.nanmin(n), da.nanmax(n, 0)
        x.cumsum(0), da.nancumprod(n, 1), da.median(x, 0), da.quantile(x, 0.3, axis=1)
        da.linalg.norm(x), da.trace(x), da.coarsen(np.sum, x, {0: 2})
    """,
    "slicing": """
        x[20:90, ::3], x[::-1], x[3], x[53, 44], x[None, :, 2], x.blocks[1]
        x[[1, 70, 3]], x[:, [99, 0, 55]], x.vindex[[1, 77], [2, 88]]
        assigned(x, np.s_[20:70, 3], 5), assigned(x, x > 0.5, 0), assigned(x, np.s_[:9], x[9:18])
    """,
    "rechunking": """
        x.rechunk((120, 30)), x.rechunk(33), x.rechunk(-1), x.T, x.reshape(6, 20, 100), x.ravel()
        da.concatenate([x, x]), da.stack([x, x]), da.roll(x, 3, 0), da.pad(x, 2, "edge")
    """,
    "matmul": """
        x @ x.T, x @ x[0], x[0] @ x[1], da.stack([x, x]) @ x.T, i @ i.T
        da.dot(x, x.T), da.tensordot(x, x, 2), da.einsum("ij,kj->ik", x, x), da.cov(x)
    """,
    "map_blocks": """
        x.map_blocks(np.exp), da.map_blocks(lambda a, b: a * b, x, i)
        x.map_blocks(lambda b: b.sum(0), drop_axis=0), x.map_blocks(lambda b: np.sort(b, 1))
    """,
    "map_overlap": """
        [x.map_overlap(blur, depth=1, boundary=b) for b in ("reflect", "periodic", "nearest")]
        [x.map_overlap(blur, depth={0: 2}, boundary=b) for b in ("none", 0)]
        da.gradient(x, axis=0), da.diff(x), da.lib.stride_tricks.sliding_window_view(x, 3, 0)
    """,
}


def assigned(x, key, values):
    x = x.copy()
    x[key] = values
    return x


def blur(block):
    return np.roll(block, 1, 0) + block


def used():
    return sum(device["memory"]["used"] for device in own_status()["devices"])


@pytest.fixture(scope="module")
def on_host():
    return {name: da.from_array(values, CHUNKS) for name, values in DATA.items()}


@pytest.fixture(scope="module")
def on_device(on_host):
    """Computed there, since this process keeps a copy of a small array that it has sent."""
    return {name: (x.to_backend("gpuc") * 1).persist() for name, x in on_host.items()}


def test_the_counters_see_a_chunk_move(on_device):
    before = copies(own_status())
    (on_device["x"] + 1).to_backend("numpy").to_backend("gpuc").persist()
    assert (copies(own_status()) - before >= [X.nbytes, X.nbytes, 9]).all()


@pytest.mark.parametrize("kind", WORK)
def test_work_stays_on_the_device(kind, on_host, on_device):
    for text in lines(WORK[kind]):
        before = copies(own_status())
        got = dask.compute(*leaves(eval(text, globals() | on_device)))
        uploaded, downloaded, reads = copies(own_status()) - before
        assert (downloaded, reads) == (0, 0), text
        assert uploaded < X[:50, :40].nbytes / 2, text  # only Dask's own lists of positions
        expected = dask.compute(*leaves(eval(text, globals() | on_host)))
        for ours, theirs in zip(got, expected, strict=True):
            assert isinstance(ours, xp.Array), text
            tolerance = 1e-5 if ours.dtype == np.float32 else 1e-12
            np.testing.assert_allclose(np.asarray(ours), theirs, tolerance, 1e-14, strict=True)


def test_a_size_that_depends_on_data_reads_only_a_count(on_device):
    x, i, before = on_device["x"], on_device["i"], copies(own_status())
    masked, rows = dask.compute(x[x > 0.5], x[i[0, :9]])
    _, downloaded, reads = copies(own_status()) - before
    assert downloaded == 8 * reads
    assert masked.tolist() == X[X > 0.5].tolist()
    assert rows.tolist() == X[DATA["i"][0, :9]].tolist()


def test_wrapping_an_array_reads_nothing():
    x, before = xp.eval(xp.asarray(X)), copies(own_status())
    wrapped = da.from_array(x, CHUNKS)
    total = (x + wrapped + x).sum().compute()
    assert not (copies(own_status()) - before).any()
    assert float(total) == pytest.approx(3 * X.sum())
    assert da.from_array(x, CHUNKS).name == wrapped.name
    x[0] = 5
    assert da.from_array(x, CHUNKS).name != wrapped.name


def test_the_backend_makes_chunks_on_the_device():
    before = copies(own_status())
    with dask.config.set({"array.backend": "gpuc"}):
        made = [
            da.ones(6, chunks=4),
            da.zeros(6, dtype="i1"),
            da.full(6, 2.5),
            da.arange(6, chunks=4),
        ]
        draws = [da.random.default_rng(seed).random(2000, chunks=1000) for seed in (1, 1, 2)]
        draws += [da.random.random(2000, chunks=1000), da.random.randint(9, size=2000) / 8]
    made, draws = dask.compute(made, draws)
    assert not (copies(own_status()) - before).any()
    assert all(isinstance(x, xp.Array) for x in made + draws)
    assert [x.tolist() for x in made] == [[1] * 6, [0] * 6, [2.5] * 6, [0, 1, 2, 3, 4, 5]]
    assert all(float(x.mean()) == pytest.approx(0.5, abs=0.05) for x in draws)
    assert (draws[0] == draws[1]).all() and (draws[0] != draws[2]).all()
    assert (draws[0][:1000] != draws[0][1000:]).all()


def test_a_result_holds_only_its_own_elements():
    before = used()
    large = dask.delayed(lambda: xp.arange(1 << 20) * 2)()
    corner, nested = dask.persist(large[:4], dask.delayed(lambda x: {"a": [x[-2:] + 1]})(large))
    assert 0 < used() - before < 1 << 16
    assert dask.sizeof.sizeof(corner.compute()) == 32
    assert corner.compute().tolist() == [0, 2, 4, 6]
    assert nested.compute()["a"][0].tolist() == [(1 << 21) - 3, (1 << 21) - 1]


def test_a_result_may_contain_itself_or_be_a_long_chain():
    def family():
        parent = {"array": xp.arange(3) * 2}
        parent["children"] = [{"parent": parent} for _ in range(9)]
        return parent

    def chain():
        return functools.reduce(lambda rest, item: (item, rest), range(5000))

    assert dask.delayed(family)().compute()["array"].tolist() == [0, 2, 4]
    assert dask.delayed(chain)().compute()[0] == 4999


def test_a_view_from_outside_stays_a_view():
    x = xp.zeros(4)
    view = x[1:3]
    assert dask.delayed(lambda: view)().compute() is view
    view += 1
    assert x.tolist() == [0, 1, 1, 0]


def test_an_error_stops_the_task_that_made_it():
    seen = []
    bad = dask.delayed(lambda: xp.arange(3)[xp.asarray([7])])()
    with pytest.raises(IndexError):
        dask.delayed(lambda x: seen.append(x))(bad).compute()
    assert not seen


def test_parked_chunks_are_arrays_like_any_other():
    def parked():
        with dask.config.set({"gpuc.device-memory": "0B"}):
            return dask.delayed(lambda: xp.arange(20_000.0))().compute()

    parked()  # and with it, what other tests have left
    before, x = used(), parked()
    assert (x.shape, x.dtype, used()) == ((20_000,), np.float64, before)
    assert np.asarray(pickle.loads(pickle.dumps(x)))[-1] == 19_999 and used() == before
    x[1] = -1
    assert x[:3].tolist() == [0, -1, 2]
    y = parked()
    y += 1
    assert float(xp.compile(lambda a: (a + y)[5])(parked())) == 11


@pytest.mark.parametrize("setting", [-1, "-1GB", None])
def test_a_bad_share_of_the_device_is_named(setting):
    task = dask.delayed(lambda: xp.arange(3) * 2)()
    with dask.config.set({"gpuc.device-memory": setting}), pytest.raises(ValueError, match="size"):
        task.compute()


@pytest.mark.parametrize("share", [0.5, 1.0])
def test_more_data_than_the_device_holds(share):
    """With all of the device as its share, Dask finds it full, and makes room then."""
    daemon = Daemon("[devices]\nbackends =\n[memory]\ndevice_limit = 16M\nslab = 1M\n")
    try:
        script = f"""
            import dask, dask.array as da, gpuc.dask
            dask.config.set({{"gpuc.device-memory": {share}, "num_workers": 2}})
            x = (da.arange(6 << 20, chunks=1 << 17, like=xp.empty(0)) % 7).persist()
            print((x - x[::-1]).max().compute(), x.sum().compute())
            try:
                x.compute()
            except xp.OutOfMemory:
                print(x.to_backend("numpy").compute().sum())
        """
        x = np.arange(6 << 20) % 7
        assert daemon.run(script) == f"{(x - x[::-1]).max()} {x.sum()}\n{x.sum()}"
    finally:
        daemon.stop()


def test_example():
    command = [sys.executable, ROOT / "examples/dask_cluster.py"]
    assert subprocess.check_output(command, timeout=TIMEOUT_S) == b"in ninths: [3 2 1 0]\n"
