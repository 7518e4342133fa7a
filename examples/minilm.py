"""all-MiniLM-L6-v2, a sentence encoder, as plain array code."""

from typing import Any

import gpuc as xp

NAME = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, MOST_TOKENS = 6, 12, 256


def encode(weights: dict[str, Any], ids: Any, length: Any) -> Any:
    """The unit vector of the first `length` tokens."""

    def dense(name: str, x: Any) -> Any:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def normalise(name: str, x: Any) -> Any:
        gain, bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return xp.layer_norm(x, gain, bias, eps=1e-12)

    def attend(name: str, x: Any) -> Any:
        q, k, v = (
            xp.moveaxis(dense(f"{name}.{part}", x).reshape(len(x), HEADS, -1), 1, 0)
            for part in ("query", "key", "value")
        )
        scores = xp.where(is_token, q @ k.mT * q.shape[-1] ** -0.5, -xp.inf)
        return xp.moveaxis(xp.softmax(scores, axis=-1) @ v, 0, 1).reshape(x.shape)

    is_token = xp.arange(len(ids)) < length
    x = weights["embeddings.word_embeddings.weight"][ids]
    x = x + weights["embeddings.position_embeddings.weight"][: len(ids)]
    x = normalise("embeddings", x + weights["embeddings.token_type_embeddings.weight"][0])
    for layer in (f"encoder.layer.{n}" for n in range(LAYERS)):
        attended = dense(f"{layer}.attention.output.dense", attend(f"{layer}.attention.self", x))
        x = normalise(f"{layer}.attention.output", x + attended)
        hidden = xp.gelu(dense(f"{layer}.intermediate.dense", x))
        x = normalise(f"{layer}.output", x + dense(f"{layer}.output.dense", hidden))
    pooled = xp.sum(xp.where(is_token[:, None], x, 0), axis=0, dtype=xp.float32)
    return pooled / xp.sqrt(xp.sum(pooled * pooled))
