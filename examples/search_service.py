"""Semantic search, whose workers share one model and one corpus.

    python search_service.py lines.txt      # publishes the corpus; again whenever it changes
    gunicorn --preload --workers 12 search_service
    curl 'localhost:8000/?q=how+do+I+bake+bread'

It needs gunicorn, huggingface_hub and tokenizers 1.0. $SEARCH_MODEL may name a folder with
model.safetensors and tokenizer.json.
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import minilm
import numpy as np
import pretrained

import gpuc as xp

MODEL = os.environ.get("SEARCH_MODEL", minilm.NAME)
RESULTS, TEXT_BYTES = 3, 256

tokenizer = pretrained.load_tokenizer(MODEL, minilm.MOST_TOKENS)

# Workers that are forked later use these very tensors.
weights = xp.load(pretrained.locate(MODEL, "model.safetensors"))
weights = {name: tensor.astype(xp.float16) for name, tensor in weights.items()}
xp.eval(weights)

# Queries of 17 to 32 tokens are one program, and so can run as one batch.
TOKENS = {"ids": xp.Buckets(length_to="length")}


@xp.compile(buckets=TOKENS)
def embed(ids: Any, length: int = 0) -> Any:
    return minilm.encode(weights, ids, length).astype(xp.float16)


@xp.compile(buckets=TOKENS)
def search(ids: Any, length: int = 0) -> Any:
    corpus = xp.get("corpus")
    query = minilm.encode(weights, ids, length).astype(xp.float16)
    scores, best = xp.top_k(corpus["vectors"] @ query, RESULTS)
    return scores, corpus["texts"][best]


def publish(lines: list[str]) -> None:
    if len(lines) < RESULTS:
        sys.exit(f"a corpus needs at least {RESULTS} lines")
    vectors = [embed(tokenizer.encode(line).ids) for line in lines]
    texts = np.array([line.encode() for line in lines], f"S{TEXT_BYTES}")[:, None].view(np.uint8)
    xp.publish("corpus", {"vectors": np.stack(list(map(np.asarray, vectors))), "texts": texts})


def application(environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
    query = parse_qs(environ["QUERY_STRING"]).get("q", [""])[0]
    scores, texts = search(tokenizer.encode(query).ids)
    lines = [bytes(text).rstrip(b"\0").decode(errors="ignore") for text in np.asarray(texts)]
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(list(zip(lines, scores.tolist(), strict=True))).encode()]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    text = Path(sys.argv[1]).read_text(encoding="utf-8-sig")
    publish([line for line in text.splitlines() if line.strip()])
