"""The commands gpucd and gpuctl of a wheel. Outside the package, so as not to import NumPy."""

import os
import signal
import sys
from pathlib import Path


def _become(name: str) -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = Path(__file__).parent / "gpuc" / "bin" / name
    os.execv(program, [str(program), *sys.argv[1:]])


def gpucd() -> None:
    _become("gpucd")


def gpuctl() -> None:
    _become("gpuctl")
