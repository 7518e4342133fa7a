"""gpuc.compile, and random generators."""

import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuc as xp

Pair = namedtuple("Pair", "first second")


def counted(function, **options):
    def wrapper(*args, **kwargs):
        compiled.traces += 1
        return function(*args, **kwargs)

    wrapper.__wrapped__ = function
    compiled = xp.compile(wrapper, **options)
    compiled.traces = 0
    return compiled


@xp.compile
def decorated(x):
    return x + 1


def repeated(x, times):
    return xp.concat([x] * times)


def test_traced_once_for_each_signature():
    scale = counted(lambda x, factor: x * factor)
    x = np.arange(3, dtype=np.float32)
    for given, factor in (
        (x, 2.0),
        (xp.asarray(x), 3.0),
        (xp.asarray(x) + 0, -1.5),
        (x[::-1], 0.5),
    ):
        result = scale(given, factor)
        assert result.dtype == xp.float32
        assert result.tolist() == (np.asarray(given) * factor).tolist()
    assert scale.traces == 1
    assert scale(x[:2], 2.0).shape == (2,)
    assert scale(x, 2j).dtype == xp.complex64
    assert scale(x, np.float64(2)).dtype == xp.float64
    assert scale.traces == 4


def test_nesting():
    @xp.compile
    def mix(tree, *, mode):
        total = tree["pair"].first + sum(tree["list"])
        return {"mode": mode, "out": [Pair(total, tree["pair"].second)], "none": None}

    for n in (1, 2):
        result = mix({"pair": Pair(np.ones(2), n), "list": [xp.ones(2)] * 40}, mode="fast")
        assert (result["mode"], result["none"]) == ("fast", None)
        assert result["out"][0].first.tolist() == [41, 41]
        assert int(result["out"][0].second) == n
    assert xp.compile(lambda: "nothing")() == "nothing"


def test_static_arguments():
    repeat = counted(repeated, static_argnames="times")
    assert [len(repeat(np.ones(2), n)) for n in (1, 3, 3)] == [2, 6, 6]
    assert repeat.traces == 2
    assert len(repeat(np.ones(2), times=4)) == 8
    with pytest.raises(TypeError, match="static_argnames"):
        xp.compile(repeated)(np.ones(2), 3)
    with pytest.raises(TypeError, match="hashable"):
        repeat(np.ones(2), [3])
    with pytest.raises(ValueError, match="no parameter 'count'"):
        xp.compile(repeated, static_argnames=["count"])


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, TypeError, "branched on"),
        (lambda x: np.asarray(x), TypeError, "no value"),
        (lambda x: x[x > 0], ValueError, "size depends on the data"),
        (lambda x: x + xp.ones(5), ValueError, "shapes"),
    ],
)
def test_what_cannot_be_traced(function, error, message):
    with pytest.raises(error, match=message):
        xp.compile(function)(np.ones(2))
    assert decorated(1).tolist() == 2


def test_traced_arrays_do_not_leak():
    leaked, outside = [], xp.zeros(2)
    xp.compile(leaked.append)(np.ones(2))
    for use in (lambda: leaked[0] + 1, leaked[0].tolist, lambda: decorated(leaked[0])):
        with pytest.raises(TypeError, match="no value outside"):
            use()
    with pytest.raises(TypeError, match="from outside"):
        xp.compile(lambda x: outside.fill(x))(1.0)
    assert outside.tolist() == [0, 0]


def test_writing_inside():
    @xp.compile
    def build(x, step):
        step /= 2
        x[x < 0] = step
        out = xp.zeros((2, 2))
        row = out[1]
        row += decorated(x)
        return out

    x = xp.asarray([-1.0, 2.0])
    assert build(x, 5).tolist() == [[0, 0], [3.5, 3]]
    assert x.tolist() == [-1, 2]


@pytest.mark.parametrize("length", [2, 50_000])
def test_follows_writes_to_captured_arrays(length):
    weights = xp.ones(length) * 2
    apply = counted(lambda x: (weights[::-1] * x).sum())
    assert [float(apply(x)) for x in (1.0, 2.0)] == [2 * length, 4 * length]
    xp.zeros(1).fill(1)
    assert float(apply(1.0)) == 2 * length
    assert apply.traces == 1
    weights += 1
    assert float(apply(1.0)) == 3 * length


@pytest.mark.parametrize("length", [2, 50_000])
def test_results_feed_the_next_call(length):
    x = np.zeros(length)
    for _ in range(1500):
        x = decorated(x)
    assert (x * 2)[-1].tolist() == 3000


def test_a_call_is_one_job_and_fails_on_reading(daemon):
    pick = xp.compile(lambda x, i: (x[i], x.sum()))
    x = np.arange(3)
    before = daemon.jobs()
    assert [int(part) for part in pick(x, 2)] == [2, 3]
    assert daemon.jobs() == before + 1
    bad, _ = pick(x, 3)
    for use in (bad, bad, bad + 1):
        with pytest.raises(IndexError):
            int(use)


def test_threads_and_methods():
    class Model:
        def __init__(self, bias):
            self.bias = xp.full(2, bias)

        @xp.compile
        def apply(self, x):
            return x + self.bias

    models = [Model(0), Model(10)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: int(models[n % 2].apply(n)[0]), range(400)))
    assert results == [n + 10 * (n % 2) for n in range(400)]


def test_pickling():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    repeat = pickle.loads(pickle.dumps(xp.compile(repeated, static_argnames="times")))
    assert len(repeat(np.ones(2), 2)) == 4


def test_shared_memory_input():
    batch = xp.shared_empty((300, 100), xp.float32)
    total = xp.compile(lambda x: x.sum())
    for value in (1, 2):
        batch[:] = value
        snapshot = xp.asarray(batch)
        assert float(total(batch)) == 30_000 * value
        assert float(total(batch[100:])) == 20_000 * value
        batch[:] = 0
        assert float(snapshot.max()) == value


def test_generators_draw_as_gpuctl_does(daemon):
    expected = daemon.gpuctl("run", "integers(0, 1000, size=4)", "--seed", "42").stdout
    assert xp.random.default_rng(42).integers(0, 1000, size=4).tolist() == eval(expected)


def test_generators_advance_alike_when_compiled():
    plain, traced = xp.random.default_rng(1), xp.random.default_rng(1)
    noise = xp.compile(lambda x: x + traced.standard_normal(2))
    draws = [plain.standard_normal(2) for _ in range(3)]
    assert len({float(draw[0]) for draw in reversed(draws)}) == 3
    assert [noise(0).tolist() for _ in range(3)] == [draw.tolist() for draw in draws]
    assert traced.random().tolist() == plain.random().tolist()


def test_a_draw_is_lazy_and_has_one_value():
    rng = xp.random.default_rng(3)
    twin = pickle.loads(pickle.dumps(rng))
    with xp.policy(pool=xp.Pool(1 << 20)):
        mean = rng.random(1 << 20).mean()
        assert float(mean) == pytest.approx(0.5, abs=0.01)
    with pytest.raises(ValueError):
        twin.random(-1)
    noise = twin.random(1 << 20)
    constant = xp.compile(lambda: noise.mean())
    assert [float(constant()), float(constant())] == pytest.approx([float(mean)] * 2, rel=1e-12)
    assert float(twin.random()) == float(rng.random())


def test_distributions():
    rng, other = xp.random.default_rng(7).spawn(2)
    assert rng.random(3).tolist() != other.random(3).tolist()
    assert float(rng.normal(5, 2, 10_000).mean()) == pytest.approx(5, abs=0.1)
    assert 2 <= float(rng.uniform(2, 3, 1000, xp.float32).min()) < 2.1
    assert sorted(rng.permutation(np.int64(5)).tolist()) == [0, 1, 2, 3, 4]
    assert rng.categorical([[-np.inf, 0.0], [0.0, -np.inf]]).tolist() == [1, 0]
    with pytest.raises(ValueError, match="seed"):
        xp.random.default_rng(-1)


def mean_of_rows(x, n):
    return xp.sum(x, axis=-1) / n


@pytest.mark.parametrize("kind", [np.asarray, xp.asarray, np.ndarray.tolist])
def test_lengths_in_one_bucket_are_one_program(kind):
    mean = counted(mean_of_rows, buckets={"x": xp.Buckets(axis=-1, length_to="n")})
    for length, traces in [(1, 1), (5, 1), (16, 1), (17, 2), (32, 2), (3, 2), (33, 3)]:
        x = np.arange(2.0 * length).reshape(2, length)
        assert mean(kind(x)).tolist() == x.mean(axis=-1).tolist()
        assert mean.traces == traces


def test_buckets_have_their_own_lengths_and_fill():
    padded = xp.compile(lambda x: x + 0, buckets={"x": xp.Buckets([5, 3], fill=-1)})
    assert padded([7, 8]).tolist() == [7, 8, -1]
    assert padded(x=np.arange(4)).tolist() == [0, 1, 2, 3, -1]
    assert xp.compile(lambda x: padded(x * 2))(np.arange(2)).tolist() == [0, 2, -1]
    with pytest.raises(ValueError, match="6 elements are more than the last bucket, 5"):
        padded(np.arange(6))
    with pytest.raises(ValueError, match="no axis 0"):
        padded(1)


def test_mistakes_with_buckets_are_named():
    shared = xp.Buckets(length_to="n")
    with pytest.raises(ValueError, match="no parameter 'n'"):
        xp.compile(lambda x: x, buckets={"x": shared})
    dot = xp.compile(lambda x, y, n: x @ y / n, buckets={"x": shared, "y": shared})
    assert float(dot([1, 2], [3, 4])) == 5.5
    with pytest.raises(ValueError, match="'y' has 3 elements, but n is 2"):
        dot([1, 2], [3, 4, 5])


@pytest.mark.parametrize("kind", [np, xp])
@pytest.mark.parametrize(("dtype", "fill"), [("i8", np.inf), ("i8", 0.5), ("u1", -1), ("?", 2)])
def test_a_fill_must_be_one_of_the_integers(kind, dtype, fill):
    least = xp.compile(lambda x: x.min(), buckets={"x": xp.Buckets(fill=fill)})
    with pytest.raises(ValueError, match="cannot be padded with"):
        least(kind.ones(3, dtype))


def test_a_length_is_not_buckets():
    with pytest.raises(TypeError, match="not to 16"):
        xp.compile(lambda x: x, buckets={"x": 16})


def test_a_function_with_buckets_pickles():
    mean = xp.compile(mean_of_rows, buckets={"x": xp.Buckets(length_to="n")})
    assert float(pickle.loads(pickle.dumps(mean))([1, 2, 6])) == 3
