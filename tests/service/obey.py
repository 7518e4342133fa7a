"""obey.py [USER GROUP]: runs each line of JSON on standard input as Python, and answers it."""

import importlib
import json
import os
import pkgutil
import signal
import sys
import time

import numpy as np

import gpuc as xp

MIB = 1 << 20


def endless():
    """The future of a job that takes many minutes."""
    return xp.submit(xp.sum(xp.sin(xp.arange(1 << 39, dtype=xp.float32))))


def filled(mebibytes):
    """An array that the daemon holds."""
    array = xp.arange(mebibytes * MIB // 4, dtype=xp.int32) + 1
    xp.eval(array)
    return array


def answer(code, scope):
    try:
        compiled = compile(code, "<test>", "eval")
    except SyntaxError:
        compiled = code
    try:
        return {"value": (exec if compiled is code else eval)(compiled, scope)}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


if sys.argv[1:]:
    # The other user may not be able to read Python's files.
    for module in pkgutil.iter_modules(xp.__path__, "gpuc."):
        importlib.import_module(module.name)
    user, group = map(int, sys.argv[1:])
    os.setgroups([group])
    os.setgid(user)
    os.setuid(user)
names = {"np": np, "xp": xp, "time": time, "MIB": MIB, "endless": endless, "filled": filled}
for line in sys.stdin:
    signal.alarm(120)
    print(json.dumps(answer(json.loads(line), names), default=repr), flush=True)
    signal.alarm(0)
os._exit(0)
