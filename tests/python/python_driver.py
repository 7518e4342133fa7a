"""Private daemons, and Python processes that use them."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests/support"))
from over_tcp import OVER_TCP, make_route  # noqa: E402, F401

BUILD = ROOT / os.environ.get("GPUC_BUILD", "build")
TIMEOUT_S = 120


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return outcome


def own_status():
    """Of this process's daemon."""
    return json.loads(subprocess.check_output([BUILD / "bin/gpuctl", "status", "--json"]))


def copies(status):
    """The bytes that a daemon has uploaded and downloaded, and how many results have been read."""
    moved = [sum(d[f"{way}loaded_bytes"] for d in status["devices"]) for way in ("up", "down")]
    return np.array([*moved, sum(status["results"].values())])


@contextlib.contextmanager
def gunicorn(env, folder, *arguments):
    """Two preloaded workers. It yields a function from a path to the body of its response."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def get(path):
            connection = http.client.HTTPConnection(*listener.getsockname(), timeout=TIMEOUT_S)
            with contextlib.closing(connection):
                connection.request("GET", path)
                response = connection.getresponse()
                assert response.status == 200
                return response.read()

        command = [sys.executable, "-m", "gunicorn", "--preload", "--workers", "2"]
        command += ["--timeout", str(TIMEOUT_S), "--graceful-timeout", "1"]
        command += ["--bind", f"fd://{listener.fileno()}", *arguments]
        env = env | {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
        server = subprocess.Popen(command, cwd=folder, env=env, pass_fds=[listener.fileno()])
        try:
            yield get
        finally:
            server.terminate()
            server.wait(TIMEOUT_S)


class Daemon:
    def __init__(self, config="", program=BUILD / "bin/gpucd", **variables):
        # Not pytest's folder: the path of a Unix socket is limited to 107 bytes.
        self.folder = tempfile.TemporaryDirectory(prefix="gpuc-python-")
        self.root = Path(self.folder.name)
        self.program = program
        self.route = make_route(BUILD / "bin/gpuctl", self.root)
        (self.root / "gpucd.conf").write_text(config + self.route.settings)
        self.env = os.environ | {
            "GPUC_ENDPOINT": f"ipc://{self.root}/gpuc",
            "GPUC_AUTOSTART": "0",
            "GPUC_DEVICE": "host",
            "PYTHONPATH": f"{BUILD / 'python'}:{Path(__file__).parent}",
            **self.route.variables,
            **variables,
        }
        self.start()

    def start(self):
        cache = os.environ.get("GPUC_TEST_CACHE") or self.root / "cache"
        command = [self.program, "--listen", f"ipc://{self.root}/gpuc", "--cache-dir", cache]
        command += self.route.options
        command += ["--config", self.root / "gpucd.conf", "--state-dir", self.root / "state"]
        self.process = subprocess.Popen(command, env=self.env)
        wait_until(lambda: self.process.poll() is not None or self.gpuctl("status").returncode == 0)
        assert self.process.poll() is None

    def gpuctl(self, *arguments):
        command = [BUILD / "bin/gpuctl", *arguments, "--json"]
        return subprocess.run(command, env=self.env, capture_output=True, timeout=TIMEOUT_S)

    def status(self):
        return json.loads(self.gpuctl("status").stdout)

    def jobs(self):
        """How many it has done, once those that nobody waited for have ended too."""
        wait_until(lambda: self.status()["jobs"]["pending"] == 0)
        return self.status()["jobs"]["done"]

    def peak_bytes(self):
        return max(device["memory"]["peak"] for device in self.status()["devices"])

    def python(self, script, variables=None, **options):
        """Starts a script, with pipes to and from it."""
        path = self.root / "script.py"
        path.write_text("import numpy as np\nimport gpuc as xp\n" + textwrap.dedent(script))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        env = self.env | (variables or {})
        return subprocess.Popen([sys.executable, "-u", path], env=env, **pipes, **options)

    def run(self, script, **variables):
        """What a script prints, which must succeed."""
        with self.python(script, variables) as process:
            try:
                output, _ = process.communicate(timeout=TIMEOUT_S)
            finally:
                process.kill()
        assert process.returncode == 0
        return output.strip()

    def stop(self):
        self.process.terminate()
        try:
            assert self.process.wait(TIMEOUT_S) == 0
        finally:
            self.process.kill()
            self.route.close()
            self.folder.cleanup()
