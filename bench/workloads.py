"""The programs that many processes run at once, in the text that gpuctl and Python share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import encoder
from arrays import TOLERANCE
from programs import FEATURES, Input


@dataclass(frozen=True)
class Workload:
    """Each job gives a new `x` and reads the result. All processes have the same weights."""

    name: str
    text: str  # of several results, only the last is read; the others stay on the device
    x: Input
    weights: Mapping[str, Input] = field(default_factory=dict)
    reference: str | None = None  # a cheaper text for the result that is read
    tolerance: float = TOLERANCE


def vector(length: int) -> Input:
    return Input((length,))


def layer(inputs: int, outputs: int, dtype: str = "float32") -> Input:
    """Scaled so that its outputs are about as large as its inputs."""
    bound = (6 / inputs) ** 0.5
    return Input((inputs, outputs), -bound, bound, dtype)


SCORE = Workload(
    "score",
    "softmax(relu(relu(x @ w1) @ w2) @ w3, axis=-1)",
    Input((1, 256)),
    {"w1": layer(256, 1024), "w2": layer(1024, 1024), "w3": layer(1024, 16)},
)


def headline(on_gpu: bool) -> list[Workload]:
    corpus = Input((1 << 20 if on_gpu else 1 << 13, 384), dtype="float16")
    search = "top_k(corpus @ float16(x), 10)[1]"
    return [
        Workload("features", FEATURES, vector(4096)),
        SCORE,
        Workload("search", search, vector(384), {"corpus": corpus}, tolerance=2e-3),
    ]


def embed(on_gpu: bool) -> Workload:
    """PyTorch is slow at half types on most CPUs."""
    weights = encoder.weights("float16" if on_gpu else "float32")
    return Workload(
        encoder.NAME,
        encoder.text(),
        Input((encoder.TOKENS,), 0, encoder.VOCABULARY, "int64"),
        {encoder.variable(name): each for name, each in weights.items()},
        tolerance=2e-2 if on_gpu else TOLERANCE,
    )


def named(name: str, on_gpu: bool) -> Workload:
    return next(each for each in (*headline(on_gpu), embed(on_gpu)) if each.name == name)


def heavy_neighbour(on_gpu: bool) -> Workload:
    length, side = (1 << 28, 8192) if on_gpu else (1 << 20, 256)
    square = layer(side, side, "bfloat16")
    return Workload(
        "neighbour",
        "t = tanh(v); p = a @ b; t, p, t[:64] * x + float32(p[0, :64])",
        vector(64),
        {"v": vector(length), "a": Input(square.shape, dtype="bfloat16"), "b": square},
        reference="tanh(v[:64]) * x + a[0] @ b[:, :64]",
        tolerance=1e-2,
    )


def unequal_pair(on_gpu: bool) -> list[Workload]:
    """One program at two sizes. Arithmetic bounds it, so a job costs the same in a batch."""
    rows, columns = (8192, 16384) if on_gpu else (512, 1024)
    return [
        Workload(
            name,
            "y = sum(tanh(u[:, None] * v + x), axis=1); y, y[:64]",
            Input((1,), 1, 2),
            {"u": vector(factor * rows), "v": vector(columns)},
            reference="sum(tanh(u[:64, None] * v + x), axis=1)",
        )
        for name, factor in (("cheap", 1), ("costly", 100))
    ]


def small(name: str, text: str, x: Input, **weights: Input) -> Workload:
    return Workload(name, text, x, weights)


# fmt: off
MIX = [
    small("affine", "a * x + b", vector(1024), a=vector(1024), b=vector(1024)),
    small("swish", "x * sigmoid(x)", vector(2048)),
    small("gelu", "gelu(x + b)", Input((4, 512)), b=vector(512)),
    small("decibels", "4.343 * log(x * x + 1e-6)", vector(2000)),
    small("unit", "x / sqrt(sum(x * x))", vector(768)),
    small("layer-norm", "layer_norm(x)", Input((8, 256))),
    small("softmax", "softmax(x, axis=-1)", Input((4, 1000))),
    small("entropy", "-sum(x * log(x), axis=1)", Input((16, 100), 0.01, 1)),
    small("column-means", "mean(x, axis=0)", Input((64, 48))),
    small("pooling", "max(x.reshape(256, 8), axis=1)", vector(2048)),
    small("smoothing", "0.25 * (x[:-2] + x[2:]) + 0.5 * x[1:-1]", vector(3000)),
    small("symmetric", "x + x.T", Input((48, 48))),
    small("running-total", "cumulative_sum(x)", Input((1024,), 0, 1)),
    small("ranking", "sort(x)", vector(256)),
    small("best", "top_k(x, 5)[1]", vector(1000)),
    small("logistic", "sigmoid(x @ w)", Input((8, 300)), w=layer(300, 1)),
    small("perceptron", "tanh(x @ w1) @ w2", Input((1, 64)), w1=layer(64, 128), w2=layer(128, 10)),
    small("centre", "d = c - x; argmin(sum(d * d, axis=1), axis=0)", vector(32), c=Input((99, 32))),
    small("lookup", "mean(t[x], axis=0)", Input((20,), 0, 5000, "int64"), t=Input((5000, 64))),
    small("attention", "softmax(x @ k, axis=-1) @ k.T", Input((4, 64)), k=layer(64, 128)),
]

# Timed with batching and without.
BATCHED = [
    small("recurrent", "z = sigmoid(x @ wz + bz); z * x + (1 - z) * tanh(x @ wh)", Input((2, 600)),
          wz=layer(600, 600), bz=vector(600), wh=layer(600, 600)),
    small("recommend", "top_k(items @ mean(items[x], axis=0), 20)[1]",
          Input((30,), 0, 50000, "int64"), items=Input((50000, 96))),
]
# fmt: on
