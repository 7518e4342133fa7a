import contextlib
import subprocess

import pytest

pytest.register_assert_rewrite("code_blocks", "docs_driver")

from docs_driver import HOST_ONLY, Reader, running  # noqa: E402


@pytest.fixture
def reader(tmp_path):
    """With a daemon that has only the host, and has done nothing."""
    with running(HOST_ONLY) as daemon:
        yield Reader(daemon, tmp_path)


@pytest.fixture(scope="session")
def opencl_daemon():
    with running("[devices]\nbackends = opencl\n") as daemon:
        yield daemon


@pytest.fixture
def opencl_reader(opencl_daemon, tmp_path):
    """For what only a device that compiles kernels can show."""
    return Reader(opencl_daemon, tmp_path)


@pytest.fixture
def idle_client():
    """Starts a process that holds a session of a reader's daemon, and gives its entry."""
    with contextlib.ExitStack() as stack:

        def start(reader):
            command = [reader.program, "top", "--count", "0", "--interval", "600"]
            process = subprocess.Popen(command, env=reader.env, stdout=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            while not (listed := reader.json("sessions", "--pid", str(process.pid))["sessions"]):
                assert process.poll() is None
            return listed[0]

        yield start
