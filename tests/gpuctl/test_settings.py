"""The options that choose a policy and a seed."""

import pytest
from gpuctl_driver import FAILED, MISUSED


def test_a_whole_policy(on_device):
    options = ["--priority", "high", "--timeout", "500", "--pool", "1.5MiB", "--stream"]
    program = "x[x > 1] * 2"
    assert on_device.json("run", program, "x=[1, 2, 3]", *options, "--no-fallback") == [4, 6]
    assert on_device.json("explain", "x + 1", "x=[1]", *options)["placement"] == "requested"


def test_a_pool_caps_the_results(gpuctl):
    words = ["run", "arange(100_000) * 2", "-o", "x.npy", "--pool"]
    assert "pool" in gpuctl.error(FAILED, *words, "64K")
    gpuctl.output(*words, "2M")


def test_the_policy_covers_jobs_that_learn_a_size(gpuctl):
    message = gpuctl.error(FAILED, "run", "x[x > 1].shape", "x=[1, 2]", "--device", "tpu:7")
    assert "program:1:2" in message
    assert "tpu:7" in message


def test_a_seed_repeats_a_run(gpuctl):
    def draws(*options):
        return gpuctl.json("run", "random(4), random(4)", *options)

    first, second = draws("--seed", "7")
    assert first != second
    assert draws("--seed", "7") == [first, second]
    assert draws("--seed", str(2**64 - 1)) != [first, second]
    assert draws() != draws()


@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("--priority", ["urgent", "1", ""]),
        ("--timeout", ["0", "-1", "2s", "nan", "1e30"]),
        ("--pool", ["0", "M", "4X", "4Mb", "1e9T"]),
        ("--seed", ["-1", "1.5", str(2**64), ""]),
    ],
)
def test_bad_values(gpuctl, option, values):
    for value in values:
        message = gpuctl.error(MISUSED, "run", "1", option, value)
        assert f"{option} is " in message
        assert f"not '{value}'" in message
