"""examples/minilm.py against PyTorch, with seeded weights, so that it needs no network."""

import os
import sys

import numpy as np
import pytest
from python_driver import ROOT

import gpuc as xp

torch = pytest.importorskip("torch", reason="PyTorch, the reference, is not installed")
sys.path += [str(ROOT / "examples"), str(ROOT / "bench")]
import encoder  # noqa: E402
import encoder_torch  # noqa: E402
import minilm  # noqa: E402

# Both are padded to 32, so that one program serves them.
LENGTHS = (32, 19)


@pytest.fixture(scope="module")
def weights():
    rng = np.random.default_rng(0)
    wanted = encoder.weights("float32")
    return {name: x.draw(rng, np.prod(x.shape)).reshape(x.shape) for name, x in wanted.items()}


@pytest.fixture(scope="module")
def references(weights):
    """Token ids, and what PyTorch makes of them on the CPU in float32."""
    encode = encoder_torch.encoder({name: torch.from_numpy(x) for name, x in weights.items()})
    rng = np.random.default_rng(1)
    sentences = [rng.integers(encoder.VOCABULARY, size=length) for length in LENGTHS]
    return [(ids, encode(torch.from_numpy(ids)).numpy()) for ids in sentences]


@pytest.mark.parametrize(("dtype", "least_cosine"), [("float32", 0.9999), ("float16", 0.999)])
def test_embeddings_match_pytorch(weights, references, dtype, least_cosine):
    chosen = os.environ.get("GPUC_TEST_DEVICES")
    for device in map(str.strip, chosen.split(",")) if chosen else xp.devices():
        with xp.policy(device=device, fallback=False):
            ours = xp.eval({name: xp.asarray(x.astype(dtype)) for name, x in weights.items()})
            embed = xp.compile(
                lambda ids, length, ours=ours: minilm.encode(ours, ids, length),
                buckets={"ids": xp.Buckets(length_to="length")},
            )
            for ids, expected in references:
                assert least_cosine <= np.asarray(embed(ids)) @ expected <= 1.00001, device


def test_the_cosine_tells_sentences_apart(references):
    (_, first), (_, second) = references
    assert first @ second < 0.99
