"""The shell samples and transcripts that compute something, and gpuctl's programs."""

import grp
import json
import os
import sys

import numpy as np
from docs_driver import ROOT, assert_close, claim, covers, on_page, without_figures
from scipy.special import softmax

MEANS = claim("c-api/the-c-library")
STRICT_CC = 'cc() { command cc -Wall -Wextra -Werror "$@"; }\n'


def save_model(reader):
    weight, bias = reader.noise("weight", 384, 384), reader.noise("bias", 384)
    files = ["-o", "model.safetensors:fc.weight", "-o", "model.safetensors:fc.bias"]
    reader.output("run", "w, b", "w=weight.npy", "b=bias.npy", *files)
    return weight, bias


@covers("README/from-c-2", "README/from-the-shell")
def test_the_readme(reader, sample):
    reader.env["PATH"] = os.environ["PATH"]
    sample.assert_comments_give(reader.shell(STRICT_CC + sample.text))


@covers("c-api/the-c-library-2")
def test_a_whole_c_program(reader, sample):
    (reader.folder / "means.c").write_text(MEANS.text)
    MEANS.assert_comments_give(reader.shell(STRICT_CC + sample.text))


@covers("gpuctl/gpuctl")
def test_a_tour_of_gpuctl(reader, sample):
    batch, w = reader.noise("batch", 3, 4), reader.noise("w", 4, 2)
    reader.noise("x", 5), reader.noise("b", 5)
    (reader.folder / "program.gpuc").write_text("y = x * 2\ny + 1\n")
    (reader.folder / "sheet.csv").write_text("a,b\n1,10\n3,30\n")
    printed = reader.shell(sample.adapted({"cuda:0": "host"}))
    assert_close(reader.load("scores"), softmax(batch @ w, axis=-1))
    assert_close(float(printed.split()[0]), np.std([1, 2, 3, 4]))
    assert_close(reader.load("result"), batch * 2 + 1)
    assert_close(np.loadtxt(reader.folder / "centred.csv", delimiter=","), [[-1, -10], [1, 10]])
    assert "tanh" in printed
    assert printed.endswith(reader.text("run", "x @ w", "x=batch.npy", "w=w.npy"))


@covers("gpuctl/programs")
def test_a_program(reader, sample):
    x, w = reader.noise("x", 6, 4), reader.noise("w", 12)
    z = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-5)
    scores = softmax(z[:3] @ w.reshape(4, 3), axis=-1)
    best, score = reader.json("run", sample.text, "x=x.npy", "w=w.npy")
    assert best == scores.argmax(axis=1).tolist()
    assert_close(score, scores.max(axis=1))


@covers("gpuctl/programs-2")
def test_a_mistake_is_shown_in_its_line(reader, sample):
    printed, stated = reader.replay(sample.text, status=2)
    assert printed == stated


@covers("gpuctl/assigning-to-elements")
def test_each_assignment_does_as_its_comment_says(reader, sample):
    def after(count, results):
        lines = sample.text.splitlines()[:count]
        return reader.json("run", "\n".join([*lines, results]), "a=[[-5, 1], [2, -3], [4, 5]]")

    assert after(2, "a") == [[-4, 2], [2, -3], [4, 5]]
    assert after(3, "row") == [0, 2]
    assert after(None, "a, b") == [[[7, 7], [2, 0], [4, 5]], [[4, 5], [0, 2]]]


@covers("gpuctl/safetensors")
def test_safetensors(reader, sample):
    batch, _ = reader.noise("batch", 2, 384), save_model(reader)
    printed = reader.shell(sample.text)
    files = "x=batch.npy", "w=weight.npy", "b=bias.npy"
    assert printed == reader.text("run", "x @ w.T + b", *files)
    assert_close(reader.array("x", "x=stats.safetensors:mean"), batch.mean(axis=0))
    assert_close(reader.array("x", "x=stats.safetensors:std"), batch.std(axis=0))


@covers("gpuctl/published-names")
def test_published_names(reader, sample):
    batch, (weight, _) = reader.noise("batch", 64, 384), save_model(reader)
    group = grp.getgrgid(os.getegid()).gr_name
    printed, stated = reader.replay(sample.adapted({"researchers": group}))
    assert printed == stated
    assert_close(reader.load("corpus"), batch @ weight.T.astype(float))
    assert [entry["name"] for entry in reader.json("ls")["names"]] == ["bert"]


@covers("random/random-numbers-2")
def test_seeded_dice(reader, sample):
    throws = reader.shell(sample.text)
    assert throws == reader.shell(sample.text)
    faces = json.loads(reader.shell(f"{sample.text.strip()} --json"))
    assert len(faces) == 10
    assert set(faces) <= {1, 2, 3, 4, 5, 6}


@covers("robustness/long-jobs")
def test_a_job_of_hours_is_refused(reader, sample):
    printed, stated = reader.replay(sample.text, status=1)
    assert without_figures(printed) == without_figures(stated)


@covers(*on_page("performance", "python"))
def test_a_new_benchmark_is_a_workload_that_runs(reader, sample):
    sys.path.append(str(ROOT / "bench"))
    import workloads

    (workload,) = eval(sample.text, vars(workloads).copy())
    inputs = {"x": workload.x, **workload.weights}
    arrays = {name: reader.noise(name, *each.shape) for name, each in inputs.items()}
    assert np.isfinite(reader.evaluate(workload.text, **arrays)).all()
