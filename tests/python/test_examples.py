"""The examples that have no tests of their own."""

import math
import subprocess
import sys

import pytest
from python_driver import BUILD, ROOT, TIMEOUT_S


def output_of(*command):
    return subprocess.check_output(command, text=True, timeout=TIMEOUT_S)


@pytest.mark.parametrize(
    "command", [[sys.executable, ROOT / "examples/heat.py"], [BUILD / "bin/gpuc-heat"]]
)
def test_a_wave_of_heat_decays_as_theory_says(command):
    each_step = 1 - 8 * 0.01 * math.sin(math.pi / 256) ** 2
    assert float(output_of(*command, "1000")) == pytest.approx(each_step**1000, abs=1e-4)


def test_actors_never_see_a_mixed_version():
    actions, report = output_of(sys.executable, ROOT / "examples/actors.py", "5", "2").split(" ", 1)
    assert int(actions) >= 5
    assert report == "actions, 0 from mixed versions\n"


def test_a_data_loader_hands_over_normalised_batches():
    pytest.importorskip("torch")
    means = output_of(sys.executable, ROOT / "examples/data_loader.py", "5").split()[2:]
    expected = [(127.5 - 123.7) / 58.4, (127.5 - 116.3) / 57.1, (127.5 - 103.5) / 57.4]
    assert list(map(float, means)) == pytest.approx(expected, abs=0.01)
