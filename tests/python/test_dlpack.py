"""DLPack on the host, and on the GPUs of a mock driver. test_dlpack_gpu.py has the real ones."""

import shutil
import subprocess
import textwrap

import numpy as np
import pytest
from python_driver import BUILD, Daemon, wait_until

import gpuc as xp

MOCK = BUILD / "mock"
PREAMBLE = """
import ctypes, os, time, pytest
from dlpack_peers import *
from python_driver import wait_until
values = np.arange(300_000.0).reshape(300, 1000)
"""


class Relay:
    """Hides whose array it is."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_host_copies():
    x = xp.arange(100_000) * 2
    exported = np.from_dlpack(x)
    exported[1] = -1
    assert int(x[1]) == 2
    imported = xp.from_dlpack(exported)
    exported[2] = -1
    assert imported[:3].tolist() == [0, -1, 4]
    with pytest.raises(BufferError, match=r"device \(4, 0\)"):
        x.__dlpack__(dl_device=(4, 0))
    with pytest.raises(BufferError, match="without a copy"):
        np.from_dlpack(x, copy=False)
    with pytest.raises(BufferError, match="without a copy"):
        xp.from_dlpack(exported, copy=False)


@pytest.mark.parametrize("dtype", list("?bBhHiIlLefdFD"))
def test_host_types_and_layouts(dtype):
    whole = np.arange(24).reshape(2, 3, 4).astype(dtype)
    for values in (whole, whole.T, whole[:, ::-1, 1::2], whole[:0], whole[0, 0, 1, ...]):
        np.testing.assert_array_equal(np.from_dlpack(xp.from_dlpack(values)), values, strict=True)


def test_bfloat16_and_old_producers():
    pytest.importorskip("ml_dtypes")

    class Old(Relay):
        def __init__(self, array):
            super().__init__(array)
            self.__dlpack__ = lambda stream=None: array.__dlpack__()

    x = xp.asarray([1.5, -2], dtype=xp.bfloat16)
    for producer in (Relay(x), Old(x)):
        y = xp.from_dlpack(producer)
        assert (y.dtype, y.tolist()) == (x.dtype, [1.5, -2])


def mock_daemon(**variables):
    if not (MOCK / "libcuda.so.1").exists():
        pytest.skip("the mock driver needs the CUDA toolkit, and `make test-python`")
    config = "[devices]\nbackends = cuda\n[memory]\ndevice_limit = 64M\n"
    paths = {"LD_LIBRARY_PATH": str(MOCK), "CUDA_VISIBLE_DEVICES": "0,1", "GPUC_DEVICE": "cuda:0"}
    return Daemon(config, **paths | variables)


@pytest.fixture(scope="module")
def mocked():
    daemon = mock_daemon()
    yield daemon
    daemon.stop()


@pytest.fixture
def run(mocked):
    """Runs a script, and then sees that all its memory comes back."""
    yield lambda script, **variables: mocked.run(PREAMBLE + textwrap.dedent(script), **variables)
    wait_until(lambda: not any(device["memory"]["used"] for device in mocked.status()["devices"]))


def test_export_stays_on_the_device(run):
    run("""
        x = xp.asarray(values)
        assert (np.from_dlpack(x) == values).all() and not has_loaded_cuda()
        assert x.__dlpack_device__() == (CUDA, 0) and has_loaded_cuda()
        before = traffic()
        first, second = consume(x), consume(x)
        assert traffic() == before and (first == values).all()
        first[...] = -1
        assert (second == values).all() and (np.asarray(x) == values).all()
        assert (np.from_dlpack(x) == values).all()

        for small in (np.array(True), np.zeros((2, 0), np.int8), np.complex64([1j, 2])):
            np.testing.assert_array_equal(consume(xp.asarray(small)), small, strict=True)
    """)


def test_padding_is_zero_and_memory_is_used_again(run):
    run("""
        def whole(array):
            return np.lib.stride_tricks.as_strided(array, (2 * MIB,))

        addresses = set()
        for length in (100_000, 10, 50_000):
            lent = consume(xp.asarray(np.ones(length, np.uint8)))
            assert whole(lent).sum() == length
            whole(lent)[:] = 7
            addresses.add(lent.ctypes.data)
            del lent
        assert len(addresses) == 1
        wait_until(lambda: counters()["used"] == 0)
        assert "mock-cuda" not in open("/proc/self/maps").read()
    """)


def test_memory_waits_for_the_consumers_work(run):
    run("""
        from gpuc import _portals
        _portals.SPARE_SECONDS = 0.01
        x = xp.asarray(values)
        os.environ["MOCK_CUDA_BUSY"] = "1"
        first = consume(x).ctypes.data
        other = consume(xp.asarray(-values))
        time.sleep(0.05)
        assert other.ctypes.data != first and ctypes.c_double.from_address(first + 8).value == 1
        used = counters()["used"]
        del os.environ["MOCK_CUDA_BUSY"]
        wait_until(lambda: counters()["used"] == used - 4 * MIB)
    """)


def test_exports_count_towards_the_limit(run):
    run("""
        x, held = xp.asarray(values), []
        with pytest.raises(xp.OutOfMemory, match="cuda:0"):
            while True:
                held.append(consume(x))
        assert len(held) == (64 - 16) // 4
        held.clear()
        assert consume(xp.asarray(np.ones(MIB))).sum() == MIB
    """)


def test_misusing_a_portal_is_an_error(run):
    run("""
        from gpuc import _core
        portal, size, descriptor = _core.new_portal("cuda:0", 1)
        assert size == 2 * MIB and not any(os.pread(descriptor, size, 0))
        with pytest.raises(ValueError, match="takes 2400000 bytes, but the portal has 2097152"):
            _core.fill_portal(portal, xp.asarray(values))
        with pytest.raises(ValueError, match="but the portal has"):
            _core.read_portal(portal, "cuda:0", values, "float64")
        with pytest.raises(ValueError, match="host cannot share"):
            _core.new_portal("host", 1)
        with pytest.raises(ValueError, match="no device"):
            _core.new_portal("tpu", 1)
        with pytest.raises(xp.OutOfMemory):
            _core.new_portal("cuda:0", -1)
        if os.fork() == 0:
            with pytest.raises(ValueError, match="stays with the parent"):
                _core.fill_portal(portal, xp.asarray([1]))
            del portal
            os._exit(int(xp.asarray(values).tolist() != values.tolist()))
        assert os.wait()[1] == 0
    """)


def test_import_stays_on_the_device(run):
    run("""
        before = traffic()
        x = xp.from_dlpack(MockArray(values))
        assert traffic() == before and x.device == "cuda:0"
        y = xp.asarray(MockArray(-values, ordinal=1))
        assert y.device == "cuda:1" and (np.asarray(y) == -values).all()
        assert (np.asarray(x) == values).all()
        assert xp.from_dlpack(MockArray(values[:0])).shape == (0, 1000)

        # The mock runs no kernel, so the host picks the elements out.
        with xp.policy(device="host"):
            for view in (values.T, values[::-2, 5:50:3], np.broadcast_to(values[1], (3, 1000))):
                assert np.array_equal(np.asarray(xp.from_dlpack(MockArray(view))), view)
    """)


def test_devices_are_matched_by_uuid(run):
    script = """
        x = xp.asarray(values, device="cuda:0")
        assert x.__dlpack_device__() == (CUDA, 1) and (consume(x, 1) == values).all()
        assert (consume(x, 0, dl_device=(CUDA, 0)) == values).all()
        assert xp.from_dlpack(MockArray(values, ordinal=0)).device == "cuda:1"
        on_host = xp.asarray(values, device="host")
        assert on_host.__dlpack_device__() == (CPU, 0)
        assert (consume(on_host, 1, dl_device=(CUDA, 1)) == values).all()
    """
    run(script, CUDA_VISIBLE_DEVICES="1,0")


def test_a_gpu_that_only_one_side_sees_means_the_host(run):
    script = """
        x = xp.asarray(values)
        assert x.__dlpack_device__() == (CPU, 0)
        with pytest.raises(BufferError, match="cannot share"):
            x.__dlpack__(dl_device=(CUDA, 0))
        assert (np.asarray(xp.from_dlpack(MockArray(values))) == values).all()
    """
    run(script, CUDA_VISIBLE_DEVICES="7")


def test_fork(run):
    run("""
        def in_child(check):
            if (child := os.fork()) == 0:
                os._exit(not check())
            assert os.waitpid(child, 0)[1] == 0

        x = xp.asarray(values)
        in_child(lambda: (consume(x) == values).all())
        held = [consume(x)]

        def after_cuda_has_started():
            held.clear()
            return x.__dlpack_device__() == (CPU, 0) and (np.from_dlpack(x) == values).all()

        in_child(after_cuda_has_started)
        assert (held[0] == values).all() and (consume(x) == values).all()
    """)


def test_an_export_outlasts_the_daemon():
    daemon = mock_daemon()
    script = """
        held, spare = consume(xp.asarray(values)), consume(xp.asarray(values))
        del spare
        input("exported\\n")
        assert (consume(xp.asarray(-values)) == -held).all()
    """
    try:
        with daemon.python(PREAMBLE + textwrap.dedent(script)) as process:
            assert process.stdout.readline() == "exported\n"
            daemon.process.terminate()
            assert daemon.process.wait() == 0
            daemon.start()
            process.communicate("\n")
        assert process.returncode == 0
    finally:
        daemon.stop()


def test_an_unusable_gpu_is_explained():
    daemon = mock_daemon(MOCK_CUDA_VERSION="11080", GPUC_DEVICE="")
    reason = "CUDA is unusable: the driver supports CUDA 11"
    script = """
        print(xp.ones(2).sum(), xp.ones(3).sum())
        xp.ones(2, device="cuda:0")
    """
    try:
        with daemon.python(script, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate()
        assert output == "2.0 3.0\n"
        assert errors.count(f"RuntimeWarning: gpuc is computing on the CPU. {reason}") == 1
        assert f"ValueError: there is no device 'cuda:0' in ['host']. {reason}" in errors
        assert reason in daemon.gpuctl("devices").stderr.decode()
        assert reason in daemon.gpuctl("run", "1 + 1", "--device", "cuda:0").stderr.decode()

        with daemon.python(script, {"GPUC_DEVICE": "host"}, stderr=subprocess.PIPE) as process:
            assert "Warning" not in process.communicate()[1]
    finally:
        daemon.stop()


def test_nvidias_wheels_come_before_the_system(tmp_path):
    programs, libraries = tmp_path / "gpuc/bin", tmp_path / "nvidia/cu13/lib"
    programs.mkdir(parents=True)
    libraries.mkdir(parents=True)
    (libraries / "libnvrtc.so.13").symlink_to(MOCK / "libcuda.so.1")
    daemon = mock_daemon(program=shutil.copy(BUILD / "bin/gpucd", programs))
    try:
        refusal = daemon.gpuctl("run", "1 + 1").stderr.decode()
        assert "nvidia/cu13/lib/libnvrtc.so.13 is too old" in refusal
    finally:
        daemon.stop()
