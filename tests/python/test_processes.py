"""Forked and spawned workers, tokens, and an installed wheel."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from python_driver import BUILD, ROOT, gunicorn, wait_until

import gpuc as xp


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(daemon, method):
    script = f"""
        import multiprocessing

        weights = xp.asarray(np.arange(100_000.0))
        lazy = weights * 2

        @xp.compile
        def score(x):
            return (weights[:2] + x).sum()

        unread = score(0.5)

        def work(function, token, x):
            total = function(x) + lazy[1] + unread + xp.claim(token)[3]
            return xp.submit(total).result(timeout=100), xp.share(lazy + x)

        if __name__ == "__main__":
            xp.submit(weights.sum()).result(timeout=100)
            tasks = [(score, xp.share(weights), xp.full((), float(n))) for n in range(4)]
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                results = pool.starmap(work, tasks)
            print([(int(total), int(xp.claim(token)[1])) for total, token in results])
    """
    assert daemon.run(script) == "[(8, 2), (10, 3), (12, 4), (14, 5)]"


def test_only_unseeded_generators_reseed_in_a_child(daemon):
    script = """
        import os
        seeded, unseeded = xp.random.default_rng(1), xp.random.default_rng()
        spawned, = unseeded.spawn(1)
        compiled = xp.compile(lambda: unseeded.random())
        compiled()
        for _ in range(2):
            if os.fork() == 0:
                print(compiled(), seeded.random(), unseeded.random(), spawned.random())
                os._exit(0)
            os.wait()
    """
    first, second = (line.split() for line in daemon.run(script).splitlines())
    assert [a == b for a, b in zip(first, second, strict=True)] == [False, True, False, False]


def test_token_is_claimed_once():
    token = xp.share([1, 2])
    assert xp.claim(token).tolist() == [1, 2]
    with pytest.raises(xp.NotFound):
        xp.claim(token)


APPLICATION = """
import os
import numpy as np
import gpuc as xp

weights = xp.asarray(np.ones((300, 300)))

@xp.compile
def score(x):
    return (weights @ xp.full(300, x)).sum()

float(score(0.0))

def application(environ, start_response):
    start_response("200 OK", [])
    return [f"{os.getpid()} {score(float(environ['QUERY_STRING']))}".encode()]
"""


def test_gunicorn_with_preload(daemon, tmp_path):
    pytest.importorskip("gunicorn")
    (tmp_path / "served.py").write_text(APPLICATION)
    with gunicorn(daemon.env, tmp_path, "--max-requests", "2", "served") as get:
        answers = [get(f"/?{n}").split() for n in range(8)]
    assert [float(score) for _, score in answers] == [90_000 * n for n in range(8)]
    assert len({worker for worker, _ in answers}) >= 4


@pytest.mark.skipif(Path("/run/gpuc").exists(), reason="the system service would answer")
def test_wheel_starts_its_own_daemon(tmp_path, own_daemon):
    def run(*command, env):
        options = {"stdout": subprocess.PIPE, "text": True, "timeout": 600, "check": True}
        return subprocess.run(command, env=env, cwd=tmp_path, **options).stdout

    pytest.importorskip("hatchling")
    site, home = tmp_path / "site", own_daemon.root / "home"
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    env = os.environ | {"GPUC_BUILD": os.path.relpath(BUILD, ROOT), "MAKEFLAGS": ""}
    run(sys.executable, "-m", "pip", *install, "--target", site, ROOT, env=env)

    home.mkdir(mode=0o700)
    env = {"PATH": os.defpath, "PYTHONPATH": str(site), "HOME": str(home)}
    env |= {"XDG_RUNTIME_DIR": str(home), "GPUC_DEVICE": "host"}
    script = "import gpuc as xp; print(xp.arange(4).sum(), open('/proc/self/maps').read())"
    total, maps = run(sys.executable, "-c", script, env=env).split(maxsplit=1)
    pid = json.loads(run(site / "bin/gpuctl", "status", "--json", env=env))["pid"]
    try:
        assert total == "6"
        assert f"{site}/gpuc/lib/libzmq" in maps
        if importlib.util.find_spec("dask"):
            script = """if True:
                import sys, dask.sizeof, dask.array as da
                assert "gpuc" not in sys.modules
                import gpuc
                print(dask.sizeof.sizeof(gpuc.ones(5)), "gpuc.dask" in sys.modules)
                print(dask.backends.detect_entrypoints("dask.array.backends")["gpuc"].load().__name__)
            """
            assert run(sys.executable, "-c", script, env=env) == "40 True\nBackend\n"
        assert Path(f"/proc/{pid}/exe").resolve() == site / "gpuc/bin/gpucd"
    finally:
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not (home / "gpuc/gpuc").exists())
