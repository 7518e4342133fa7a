"""all-MiniLM-L6-v2 out of PyTorch's own fused functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from encoder import EPSILON, HEADS, LAYERS, WIDTH
from torch.nn import functional

Weights = dict[str, Any]
Stage = Callable[..., Any]


def dense(weights: Weights, name: str, x: Any) -> Any:
    return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def normalise(weights: Weights, name: str, x: Any) -> Any:
    gain, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return functional.layer_norm(x, (WIDTH,), gain, bias, EPSILON)


def look_up(weights: Weights, ids: Any) -> Any:
    x = functional.embedding(ids, weights["word_embeddings.weight"])
    x = x + weights["position_embeddings.weight"][: len(ids)]
    return normalise(weights, "LayerNorm", x + weights["token_type_embeddings.weight"][0])


def layer(weights: Weights, x: Any) -> Any:
    # The fused kernels of attention want an axis for the batch.
    q, k, v = (
        dense(weights, f"attention.self.{part}", x).view(1, len(x), HEADS, -1).transpose(1, 2)
        for part in ("query", "key", "value")
    )
    mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(x.shape)
    attended = dense(weights, "attention.output.dense", mixed)
    x = normalise(weights, "attention.output.LayerNorm", x + attended)
    hidden = functional.gelu(dense(weights, "intermediate.dense", x))
    return normalise(weights, "output.LayerNorm", x + dense(weights, "output.dense", hidden))


def pool(x: Any) -> Any:
    return functional.normalize(x.mean(0, dtype=torch.float32), dim=0)


def encoder(weights: Weights, compiled: bool = False) -> Callable[[Any], Any]:
    """From token ids to their unit vector.

    The six layers share one compiled function. That takes a sixth of the time to compile, and
    loses no fusion, since a layer's input must be stored for its products.
    """

    def under(prefix: str) -> Weights:
        return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}

    def ready(stage: Stage) -> Stage:
        return torch.compile(stage, fullgraph=True, dynamic=False) if compiled else stage

    each_layer = ready(layer)
    stages: list[Stage] = [
        partial(ready(look_up), under("embeddings.")),
        *(partial(each_layer, under(f"encoder.layer.{n}.")) for n in range(LAYERS)),
        ready(pool),
    ]

    def encode(x: Any) -> Any:
        for stage in stages:
            x = stage(x)
        return x

    return encode
