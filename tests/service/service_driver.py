"""Private daemons with a pretended service manager, and their clients."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = ROOT / os.environ.get("GPUC_BUILD", "build")
TIMEOUT_S = 120
# The one on which the limits on device memory are tested.
DEVICE = os.environ.get("GPUC_TEST_DEVICES", "host").split(",")[0]
HOST_ONLY = "[devices]\nbackends =\n"
# Numbers that are not expected to have names. TEAM may connect.
ALICE, BOB, CAROL, TEAM = 61001, 61002, 61003, 62001

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be other users")


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return outcome


def attempt(*command, **options):
    options = {"timeout": TIMEOUT_S} | options
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def output_of(process):
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout.strip()


def run(*command, **options):
    return output_of(attempt(*command, **options))


def complaint(process, status=1):
    assert process.returncode == status, process.stdout + process.stderr
    return process.stderr


def need_namespaces():
    command = ["unshare", "--mount", "--pid", "--net", "--ipc", "--fork", "--mount-proc", "true"]
    if os.geteuid() != 0 or attempt(*command).returncode != 0:
        pytest.skip("it needs the privilege to make namespaces")


def make(*arguments):
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    built = os.environ.get("GPUC_BUILD", "build")
    # What is under test has been built, and nothing may be installed on this machine.
    as_it_is = ["--old-file=all", "--old-file=man", f"BUILD={built}"]
    run("make", "-C", ROOT, *as_it_is, *arguments, env=env)


class Manager:
    """The socket at which a service manager hears from its services."""

    def __init__(self, path):
        self.path = path
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.socket.bind(str(path))
        self.news, self.lock, self.closing = deque(), threading.Lock(), threading.Event()
        self.listener = threading.Thread(target=self.listen)
        self.listener.start()

    def listen(self):
        """A service that finds the socket full would wait."""
        while not self.closing.wait(0.02):
            self.collect()

    def collect(self):
        with self.lock, contextlib.suppress(BlockingIOError):
            while True:
                self.news += self.socket.recv(4096).decode().splitlines()
        return self.news

    def hear(self, start):
        """The next line of news that starts so."""
        deadline = time.monotonic() + TIMEOUT_S
        while not (line := wait_until(self.collect).popleft()).startswith(start):
            assert time.monotonic() < deadline, start
        return line

    def unheard(self):
        return [self.news.popleft() for _ in range(len(self.collect()))]

    def close(self):
        self.closing.set()
        self.listener.join()
        self.socket.close()


class Site:
    """A folder that every user can enter, with the programs and a daemon's files."""

    def __init__(self, folder):
        self.folder = folder
        folder.chmod(0o755)
        libraries = [f"lib/{library.name}" for library in BUILD.glob("lib/*.so.*")]
        for name in ("bin/gpucd", "bin/gpuctl", *libraries):
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(BUILD / name, folder / name)
        (folder / "run").mkdir()
        for entry in folder.rglob("*"):
            entry.chmod(0o755)
        self.path = folder / "run/gpuc"
        self.config = folder / "gpucd.conf"
        self.devices = HOST_ONLY
        self.config.write_text(self.devices)
        self.manager = Manager(folder / "notify")
        self.env = {
            "PATH": os.environ["PATH"],
            "GPUC_ENDPOINT": f"ipc://{self.path}",
            "GPUC_AUTOSTART": "0",
            "XDG_RUNTIME_DIR": str(folder),
        }
        self.command = [folder / "bin/gpucd", "--config", self.config]
        self.command += ["--state-dir", folder / "state", "--cache-dir", folder / "cache"]
        self.listen = ["--listen", self.env["GPUC_ENDPOINT"]]
        self.processes, self.daemon = [], None

    def use(self, device):
        """From the next start, for every client."""
        if device != "host":
            self.devices = f"[devices]\nbackends = {device.partition(':')[0]}\n"
            drivers = {"LD_LIBRARY_PATH", "OCL_ICD_VENDORS"} & os.environ.keys()
            self.env |= {name: os.environ[name] for name in drivers}
        self.env["GPUC_DEVICE"] = device

    def spawn(self, command, env=None, **options):
        process = subprocess.Popen(command, env=self.env | (env or {}), **options)
        self.processes.append(process)
        return process

    def launch(self, command, env=None, **options):
        env = {"NOTIFY_SOCKET": str(self.manager.path)} | (env or {})
        with (self.folder / "log").open("a") as log:
            self.daemon = self.spawn(command, env, stderr=log, **options)

    def start(self, config="", env=None):
        self.config.write_text(self.devices + config)
        self.launch(self.command + self.listen, env)
        self.manager.hear("READY=1")

    def share(self, config=""):
        self.start(f"[daemon]\ngroup = {TEAM}\n{config}")

    def reload(self, config):
        self.manager.unheard()
        self.config.write_text(self.devices + config)
        self.daemon.send_signal(signal.SIGHUP)
        self.manager.hear("RELOADING=1")
        self.manager.hear("READY=1")

    def stop(self):
        self.daemon.terminate()
        self.await_exit()

    def await_exit(self):
        assert self.daemon.wait(TIMEOUT_S) == 0, self.log()
        self.manager.unheard()

    def log(self):
        return (self.folder / "log").read_text()

    def gpuctl(self, *words, user=None, groups=(TEAM,)):
        who = {"user": user, "group": user, "extra_groups": groups} if user else {}
        return attempt(self.folder / "bin/gpuctl", *words, env=self.env, cwd=self.folder, **who)

    def json(self, *words, **who):
        return json.loads(output_of(self.gpuctl(*words, "--json", **who)))

    def client(self, user=None, wrapper=(), env=None):
        if not (BUILD / "python/gpuc").exists():
            pytest.skip("the Python package is not built")
        command = [*wrapper, sys.executable, Path(__file__).with_name("obey.py")]
        command += [str(user), str(TEAM)] if user else []
        env = {"PYTHONPATH": str(BUILD / "python")} | (env or {})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return Client(self.spawn(command, env, **pipes))

    def close(self):
        """A daemon that is still running must stop well, whatever its clients have left."""
        daemon = self.daemon if self.daemon and self.daemon.poll() is None else None
        try:
            for process in self.processes:
                if process is not daemon:
                    with process:
                        process.kill()
            if daemon:
                self.stop()
        finally:
            if daemon:
                daemon.kill()
            self.manager.close()


class Client:
    """A process that keeps a session, and runs the Python that it is given."""

    def __init__(self, process):
        self.process = process

    def ask(self, code):
        print(json.dumps(code), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def __call__(self, code):
        """The value of an expression, or None for statements."""
        answer = self.ask(code)
        assert "error" not in answer, answer["error"]
        return answer["value"]

    def error(self, code):
        return self.ask(code)["error"]
