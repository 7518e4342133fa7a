"""A private daemon for the whole run, and gpuctl pointed at it."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from gpuctl_driver import BIN, Gpuctl

START_TIMEOUT_S = 120


class Daemon:
    """Started on first use, because collecting the tests needs its list of devices."""

    def __init__(self):
        # Not pytest's folder: the path of a Unix socket is limited to 107 bytes.
        self.folder = tempfile.TemporaryDirectory(prefix="gpuctl-")
        root = Path(self.folder.name)
        endpoint = f"ipc://{root}/gpuc"
        self.env = {name: value for name, value in os.environ.items() if name != "GPUC_DEVICE"}
        self.env |= {"GPUC_ENDPOINT": endpoint, "GPUC_AUTOSTART": "0"}
        for name in ("CONFIG_HOME", "CACHE_HOME", "STATE_HOME", "RUNTIME_DIR"):
            (root / name).mkdir(mode=0o700)
            self.env[f"XDG_{name}"] = str(root / name)
        (root / "gpucd.conf").write_text("# The defaults.\n")
        cache = os.environ.get("GPUC_TEST_CACHE") or root / "cache"
        command = [BIN / "gpucd", "--listen", endpoint, "--config", root / "gpucd.conf"]
        command += ["--cache-dir", cache, "--state-dir", root / "state"]
        self.devices = []
        self.log = root / "gpucd.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)

    def wait_for_devices(self):
        gpuctl = Gpuctl(self.env, Path(self.folder.name))
        deadline = time.monotonic() + START_TIMEOUT_S
        while gpuctl.start("status").returncode != 0:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"gpucd did not start:\n{self.log.read_text()}")
            time.sleep(0.05)
        return [device["name"] for device in gpuctl.json("devices")["devices"]]

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(timeout=START_TIMEOUT_S)
        finally:
            self.process.kill()
            self.folder.cleanup()


DAEMON = pytest.StashKey[Daemon]()


def daemon_of(config):
    if DAEMON not in config.stash:
        daemon = Daemon()
        config.add_cleanup(daemon.stop)
        daemon.devices = daemon.wait_for_devices()
        config.stash[DAEMON] = daemon
    return config.stash[DAEMON]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        chosen = os.environ.get("GPUC_TEST_DEVICES")
        devices = chosen.split(",") if chosen else daemon_of(metafunc.config).devices
        metafunc.parametrize("device", [name.strip() for name in devices])


@pytest.fixture
def gpuctl(pytestconfig, tmp_path):
    """For what does not depend on the device: jobs run on the host, which compiles nothing."""
    return Gpuctl(daemon_of(pytestconfig).env | {"GPUC_DEVICE": "host"}, tmp_path)


@pytest.fixture
def on_device(pytestconfig, tmp_path, device):
    """Runs the test once for each device."""
    return Gpuctl(daemon_of(pytestconfig).env | {"GPUC_DEVICE": device}, tmp_path)
