"""The samples in Python. They run in this process, with the names that their pages assume."""

import ast
import asyncio
import os
from types import SimpleNamespace

import numpy as np
import pytest
from docs_driver import BUILD, HOST_ONLY, assert_close, covers, needs_package, running

pytestmark = needs_package


@pytest.fixture(scope="module")
def daemon():
    with running(HOST_ONLY) as started:
        yield started


@pytest.fixture
def xp(daemon, monkeypatch):
    monkeypatch.setenv("GPUC_ENDPOINT", daemon.env["GPUC_ENDPOINT"])
    monkeypatch.setenv("GPUC_DEVICE", "host")
    monkeypatch.syspath_prepend(BUILD / "python")
    import gpuc

    return gpuc


def run(sample, replacements=None, **names):
    """The names that it leaves."""
    text = "\n" * (sample.line - 1) + sample.adapted(replacements or {})
    code = compile(text, sample.page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if coroutine := eval(code, names):
        asyncio.run(coroutine)
    return SimpleNamespace(**names)


@covers("README/from-python", "python/the-python-package", "python/inputs-of-varying-length")
def test_it_prints_what_it_says(xp, capsys, sample):
    run(sample, **({} if "import gpuc" in sample.text else {"xp": xp}))
    sample.assert_comments_give(capsys.readouterr().out)


class Tensor(np.ndarray):
    def detach(self):
        return self


@covers("python/dlpack")
def test_dlpack(xp, sample):
    """NumPy stands in for PyTorch, which tests/python/test_dlpack_gpu.py uses where it can."""
    torch = SimpleNamespace(from_dlpack=lambda x: np.from_dlpack(x).view(Tensor))
    left = run(sample, xp=xp, torch=torch, x=xp.arange(3.0), model=np.exp)
    assert type(left.y) is type(left.x)
    assert_close(left.y.tolist(), np.exp([0, 1, 2]))


@covers("python/futures-threads-and-signals")
def test_futures(xp, sample):
    left = run(sample, xp=xp, a=xp.arange(3) * 2, b=xp.arange(3).sum())
    assert left.future.done()
    assert (left.a.tolist(), left.b.tolist()) == ([0, 2, 4], 3)


@covers("python/policies-and-devices")
def test_a_policy(xp, sample):
    # Its timeout is not to be met by a machine that is busy with the other tests.
    replacements = {"cuda:0": "host", "timeout=2": "timeout=120"}
    left = run(sample, replacements, xp=xp, x=xp.arange(3.0), model=xp.exp)
    assert_close(left.y.tolist(), np.exp([0, 1, 2]))


@covers("names/format")
def test_the_file_of_a_name(xp, daemon, monkeypatch, sample):
    xp.publish("bert", {"fc.weight": np.eye(2)})
    monkeypatch.chdir(f"{daemon.folder.name}/state")
    assert_close(run(sample, {"1000": os.geteuid()}).weight, np.eye(2))
