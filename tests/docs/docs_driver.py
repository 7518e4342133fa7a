"""How a test claims its samples, and a reader who tries them."""

import contextlib
import re
import subprocess
import sys

import numpy as np
import pytest
from code_blocks import ROOT, SAMPLES

sys.path.append(str(ROOT / "tests/gpuctl"))
from gpuctl_driver import BIN, Daemon, Gpuctl

BUILD = BIN.parent
TIMEOUT_S = 120
HOST_ONLY = "[devices]\nbackends =\n"
CLAIMED = set()

needs_package = pytest.mark.skipif(sys.version_info < (3, 11), reason="gpuc needs Python 3.11")


def claim(name):
    CLAIMED.add(name)
    return SAMPLES[name]


def covers(*names):
    """Gives the test each of these as `sample`."""
    return pytest.mark.parametrize("sample", [claim(name) for name in names], ids=names)


def on_page(page, language):
    return [
        name
        for name, sample in SAMPLES.items()
        if (sample.page.stem, sample.language) == (page, language)
    ]


def without_figures(text):
    """Its lines, with one space between words, and a mark for each number with its unit."""
    text = re.sub(r"(?<![\w:])\d[\d.]*( ([num]?s|[KMG]?i?B)\b)?", "#", text)
    return [" ".join(line.split()) for line in text.splitlines()]


@contextlib.contextmanager
def running(settings):
    daemon = Daemon(settings, stays_local=True)
    try:
        daemon.wait_for_devices()
        yield daemon
    finally:
        daemon.stop()


class Reader(Gpuctl):
    """Has a private daemon, and a folder that looks like a built checkout."""

    def __init__(self, daemon, folder):
        path = f"{BIN}:{daemon.env['PATH']}"
        super().__init__(daemon.env | {"GPUC_DEVICE": "host", "PATH": path}, folder)
        self.random = np.random.default_rng(0)
        (folder / "build").mkdir()
        for name in ("bin", "lib"):
            (folder / "build" / name).symlink_to(BUILD / name)
        for name in ("client", "examples", "proto"):
            (folder / name).symlink_to(ROOT / name)

    def shell(self, script, status=0):
        """All that it prints, on both streams."""
        process = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT_S,
        )
        assert process.returncode == status, process.stdout
        return process.stdout

    def replay(self, transcript, status=0):
        """What the commands after each "$ " print, and what the transcript says that they do."""
        lines = transcript.splitlines(keepends=True)
        script = "".join(line[2:] for line in lines if line.startswith("$ "))
        stated = "".join(line for line in lines if not line.startswith("$ "))
        return self.shell(script, status), stated

    def noise(self, name, *shape):
        """A float32 array, which is also in NAME.npy."""
        array = self.random.standard_normal(shape, np.float32)
        self.save(**{name: array})
        return array

    def load(self, name):
        return np.load(self.folder / f"{name}.npy")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
