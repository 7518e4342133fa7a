"""examples/search_service.py, with the real model and its ONNX form, which it downloads."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import numpy as np
import onnxruntime
import pytest
from python_driver import ROOT, TIMEOUT_S, gunicorn

import gpuc as xp

sys.path.append(str(ROOT / "examples"))
import minilm
import pretrained

SENTENCES = ["", "A cat sat on the mat.", "Où est la gare, s'il vous plaît ? " * 3]
OLD = ["Knead the dough and let it rise.", "The train leaves at noon.", "Interest rates fell."]
NEW = ["Sourdough needs a hot oven.", "Platform 4 is closed.", "Bonds rallied.", "It may rain."]


@pytest.fixture(scope="module")
def folder():
    pretrained.locate(minilm.NAME, "tokenizer.json")
    return Path(pretrained.locate(minilm.NAME, "model.safetensors")).parent


@pytest.fixture(scope="module")
def references(folder):
    """The tokens of each sentence, and what ONNX Runtime makes of them."""
    tokenizer = pretrained.load_tokenizer(str(folder), minilm.MOST_TOKENS)
    model = onnxruntime.InferenceSession(
        pretrained.locate("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    )

    def embed(ids):
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        pooled = model.run(None, inputs)[0].mean(axis=(0, 1), dtype=np.float64)
        return ids[0], pooled / np.linalg.norm(pooled)

    return [embed(np.array([tokenizer.encode(sentence).ids])) for sentence in SENTENCES]


@pytest.mark.parametrize(("dtype", "least_cosine"), [("float32", 0.9999), ("float16", 0.999)])
def test_embeddings_match_the_reference(folder, references, dtype, least_cosine):
    weights = {name: x.astype(dtype) for name, x in xp.load(folder / "model.safetensors").items()}
    xp.eval(weights)
    embed = xp.compile(
        lambda ids, length: minilm.encode(weights, ids, length),
        buckets={"ids": xp.Buckets(length_to="length")},
    )
    for ids, expected in references:
        assert least_cosine <= np.asarray(embed(ids)) @ expected <= 1.00001


def test_the_corpus_is_replaced_while_workers_serve(folder, own_daemon, tmp_path):
    env = own_daemon.env | {"SEARCH_MODEL": str(folder)}

    def publish(lines):
        (tmp_path / "lines.txt").write_text("\n\n".join(lines))
        command = [sys.executable, ROOT / "examples/search_service.py", tmp_path / "lines.txt"]
        subprocess.run(command, env=env, check=True, timeout=TIMEOUT_S)

    publish(OLD)
    with (
        gunicorn(env, tmp_path, "--pythonpath", ROOT / "examples", "search_service") as get,
        ThreadPoolExecutor() as threads,
    ):

        def search(query):
            return [line for line, _ in json.loads(get(f"/?q={quote(query)}"))]

        assert search("how do I bake bread")[0] == OLD[0]
        assert search("when does the next one depart from the railway station? " * 2)[0] == OLD[1]
        publishing = threads.submit(publish, NEW)
        while not publishing.done():
            lines = search("how do I bake bread")
            assert any(lines[0] == each[0] and set(lines) <= set(each) for each in (OLD, NEW))
        publishing.result()
        assert search("how do I bake bread")[0] == NEW[0]
