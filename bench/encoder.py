"""all-MiniLM-L6-v2 for the `embed` workload: its weights, and the model as C processes run it.

Python processes run examples/minilm.py, and PyTorch encoder_torch.py. All are checked against this.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from programs import Input

NAME, TOKENS = "embed", 32
LAYERS, HEADS, WIDTH, HIDDEN = 6, 12, 384, 1536
VOCABULARY, POSITIONS, TOKEN_TYPES = 30522, 512, 2
EPSILON = 1e-12

# The inputs and outputs of each linear map of a layer.
DENSE = {
    "attention.self.query": (WIDTH, WIDTH),
    "attention.self.key": (WIDTH, WIDTH),
    "attention.self.value": (WIDTH, WIDTH),
    "attention.output.dense": (WIDTH, WIDTH),
    "intermediate.dense": (WIDTH, HIDDEN),
    "output.dense": (HIDDEN, WIDTH),
}


def weights(dtype: str) -> dict[str, Input]:
    """By their names in the model's file, and scaled so that activations keep their size."""

    def norm(name: str) -> Iterator[tuple[str, Input]]:
        yield f"{name}.LayerNorm.weight", Input((WIDTH,), 0.5, 1.5, dtype)
        yield f"{name}.LayerNorm.bias", Input((WIDTH,), -0.1, 0.1, dtype)

    def each() -> Iterator[tuple[str, Input]]:
        tables = {"word": VOCABULARY, "position": POSITIONS, "token_type": TOKEN_TYPES}
        for table, rows in tables.items():
            yield f"embeddings.{table}_embeddings.weight", Input((rows, WIDTH), dtype=dtype)
        yield from norm("embeddings")
        for layer in (f"encoder.layer.{n}" for n in range(LAYERS)):
            for name, (inputs, outputs) in DENSE.items():
                bound = (3 / inputs) ** 0.5
                yield f"{layer}.{name}.weight", Input((outputs, inputs), -bound, bound, dtype)
                yield f"{layer}.{name}.bias", Input((outputs,), -0.1, 0.1, dtype)
            yield from norm(f"{layer}.attention.output")
            yield from norm(f"{layer}.output")

    return dict(each())


def variable(name: str) -> str:
    return name.replace(".", "_")


def by_name(values: Iterable[Any]) -> dict[str, Any]:
    """`values` are in the order of `weights`."""
    return dict(zip(weights("float32"), values, strict=True))


def text() -> str:
    def dense(name: str, x: str) -> str:
        return f"({x} @ {variable(name)}_weight.T + {variable(name)}_bias)"

    def normalise(name: str, x: str) -> str:
        norm = f"{variable(name)}_LayerNorm"
        return f"h = layer_norm({x}, {norm}_weight, {norm}_bias, eps={EPSILON})"

    def layer(name: str) -> Iterator[str]:
        for part in ("query", "key", "value"):
            projected = dense(f"{name}.attention.self.{part}", "h")
            yield f"{part} = moveaxis({projected}.reshape({TOKENS}, {HEADS}, -1), 1, 0)"
        yield f"scores = softmax(query @ key.mT * {(WIDTH / HEADS) ** -0.5}, axis=-1)"
        yield f"mixed = moveaxis(scores @ value, 0, 1).reshape({TOKENS}, {WIDTH})"
        attended = dense(f"{name}.attention.output.dense", "mixed")
        yield normalise(f"{name}.attention.output", f"h + {attended}")
        yield f"hidden = gelu({dense(f'{name}.intermediate.dense', 'h')})"
        yield normalise(f"{name}.output", f"h + {dense(f'{name}.output.dense', 'hidden')}")

    lines = [
        "h = embeddings_word_embeddings_weight[x]",
        f"h = h + embeddings_position_embeddings_weight[:{TOKENS}]",
        normalise("embeddings", "h + embeddings_token_type_embeddings_weight[0]"),
        *(line for n in range(LAYERS) for line in layer(f"encoder.layer.{n}")),
        "pooled = sum(float32(h), axis=0)",
        "pooled / sqrt(sum(pooled * pooled))",
    ]
    return "\n".join(lines)
