"""When jobs run, what they keep, and what a failure or a signal leaves behind."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from python_driver import wait_until

import gpuc as xp

# Minutes of work, in slices.
ENDLESS = "xp.sin(xp.arange(2.0**18)[:, None] * xp.arange(2.0**18)).sum()"


def test_import_needs_no_daemon(daemon):
    script = """
        import os, sys
        print(*{"asyncio", "concurrent.futures", "ml_dtypes", "safetensors"} & set(sys.modules))
        os.environ["GPUC_ENDPOINT"] = f"ipc://{os.path.dirname(__file__)}/gpuc-absent"
        try:
            xp.ones(1)
        except xp.DaemonUnavailable as error:
            print("-absent" in str(error))
    """
    assert daemon.run(script) == "True"


def test_an_expression_is_one_job(daemon):
    before = daemon.jobs()
    total = (xp.tanh(xp.asarray([1.0, 2.0]) * 2) + 1).sum()
    assert daemon.jobs() == before
    assert float(total) == float(total) == pytest.approx(np.tanh([2, 4]).sum() + 2)
    assert daemon.jobs() == before + 1


def test_held_arrays_are_not_computed_twice():
    """The second pool has no room to compute them again."""
    with xp.policy(pool=xp.Pool(64 << 20)):
        held = xp.cumulative_sum(xp.ones(1 << 20))
        values, indices = xp.top_k(held[::-1] * 2, 2)
        assert indices.tolist() == [0, 1]
    with xp.policy(pool=xp.Pool(64 << 10)):
        assert values.tolist() == [2**21, 2**21 - 2]
        assert float(held[5]) == 6
        with pytest.raises(xp.OutOfMemory):
            float(xp.cumulative_sum(xp.ones(1 << 20))[5])


def test_temporaries_and_broadcasts_are_not_stored():
    column = xp.arange(4096.0)[:, None]
    wide = xp.broadcast_to(column, (4096, 4096))
    with xp.policy(pool=xp.Pool(4 << 20)):
        total = (wide * column.T).sum()
        assert float(total) == (4095 * 2048) ** 2


def test_long_loop_runs_in_flat_memory(own_daemon):
    script = """
        import resource
        def loop(x, steps):
            for _ in range(steps):
                x = x + x * 0 + 1
            return x, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        x, early = loop(xp.zeros(1000), 10_000)
        x, late = loop(x, 90_000)
        print(int(x[0]), late - early < 2048)
    """
    assert own_daemon.run(script) == "100000 True"
    assert own_daemon.peak_bytes() < 1 << 20


def test_loop_is_not_cut_at_a_huge_temporary():
    x = xp.ones(2048)
    with xp.policy(pool=xp.Pool(8 << 20)):
        for _ in range(70):
            x = (x[:, None] * x).mean(axis=1)
        assert float(x.sum()) == 2048


def test_loop_lets_go_of_its_inputs(own_daemon):
    script = """
        total, chunk = 0, np.ones(2 << 20)
        for _ in range(60):
            total = total + xp.asarray(chunk).sum()
        print(int(total) >> 21)
    """
    assert own_daemon.run(script) == "60"
    assert own_daemon.peak_bytes() < 20 * (16 << 20)


def test_bad_index_is_reported_on_reading_and_spoils_nothing_else():
    sound = xp.arange(3) * 2
    bad = sound[xp.asarray([7])]
    for _ in range(2):
        with pytest.raises(IndexError):
            bad.tolist()
    for _ in range(1000):
        bad = bad + sound[0]
    with pytest.raises(IndexError):
        bad.tolist()
    assert sound.tolist() == [0, 2, 4]


def test_threads_share_arrays():
    shared = xp.arange(50_000.0) * 2
    counts = xp.zeros(8, dtype=int)

    def work(number):
        for step in range(300):
            counts[number] += 1
            if step % 10 == 0:
                assert float((shared + number)[step]) == 2 * step + number

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert counts.tolist() == [300] * 8


def test_waiting_lets_other_threads_run(daemon):
    future = xp.submit(eval(ENDLESS))
    outcomes = []

    def wait():
        with pytest.raises(Exception) as raised:
            future.result()
        outcomes.append(raised.typename)

    waiter = threading.Thread(target=wait)
    waiter.start()
    assert float(xp.ones(3).sum()) == 3
    assert future.cancel()
    waiter.join()
    assert outcomes == ["CancelledError"]
    wait_until(lambda: daemon.status()["jobs"]["pending"] == 0)


@pytest.mark.parametrize("wait", ["float(total)", "xp.nonzero(total[None])"])
def test_ctrl_c_stops_a_long_job(own_daemon, wait):
    script = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        held = xp.arange(3.0) + 1
        try:
            total = {ENDLESS} + held.sum()
            {wait}
        except KeyboardInterrupt:
            print(held.tolist())
        input()
    """
    with own_daemon.python(script) as process:
        wait_until(lambda: own_daemon.status()["jobs"]["pending"])
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "[1.0, 2.0, 3.0]\n"
        wait_until(lambda: own_daemon.status()["jobs"]["pending"] == 0)
        process.communicate("\n")
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("setup", "call"),
    [
        ("pass", "xp.devices()"),
        ("x = xp.eval(xp.arange(4))", "xp.publish('late', x)"),
        ("x = xp.eval(xp.arange(4))", "xp.nonzero(x)"),
    ],
)
def test_signals_end_waits_for_a_stopped_daemon(own_daemon, setup, call):
    script = f"""
        import signal
        {setup}
        input("ready\\n")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            {call}
        except KeyboardInterrupt as error:
            input(f"interrupted {{error.__context__}}\\n")
        print(xp.nonzero(xp.arange(3))[0])
    """
    with own_daemon.python(script) as process:
        assert process.stdout.readline() == "ready\n"
        own_daemon.process.send_signal(signal.SIGSTOP)
        try:
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "interrupted None\n"
        finally:
            own_daemon.process.send_signal(signal.SIGCONT)
        assert process.communicate("\n")[0] == "[1 2]\n"


def test_daemon_restart(own_daemon):
    script = """
        large, small = xp.eval(xp.ones(100_000) + 1), xp.asarray([1, 2])
        xp.publish("kept", small)
        double = xp.compile(lambda: xp.get("kept") * 2)
        print(double())
        input()
        for attempt in (double, lambda: large + 1, lambda: small + 1):
            try:
                print(attempt())
            except xp.Error as error:
                print(type(error).__name__)
    """
    with own_daemon.python(script) as process:
        assert process.stdout.readline() == "[2 4]\n"
        own_daemon.process.kill()
        own_daemon.process.wait()
        own_daemon.start()
        output, _ = process.communicate("\n")
    assert output.splitlines() == ["[2 4]", "TensorLost", "[2 3]"]


def test_every_kind_of_wait_ends_when_the_daemon_dies(own_daemon):
    script = f"""
        import asyncio, concurrent.futures
        async def awaited():
            await xp.submit({ENDLESS})
        waits = [lambda: float({ENDLESS})]
        waits.append(lambda: xp.submit({ENDLESS}).result())
        waits.append(lambda: asyncio.run(awaited()))
        stream = xp.Stream()
        with concurrent.futures.ThreadPoolExecutor() as threads:
            for waiting in [threads.submit(wait) for wait in waits]:
                print(type(waiting.exception()).__name__, flush=True)
        input()
        with xp.policy(stream=stream):
            print(xp.arange(3) + 1)
    """
    with own_daemon.python(script) as process:
        wait_until(lambda: own_daemon.status()["jobs"]["pending"] == 3)
        own_daemon.process.kill()
        own_daemon.process.wait()
        assert [process.stdout.readline() for _ in range(3)] == ["DaemonUnavailable\n"] * 3
        own_daemon.start()
        assert process.communicate("\n")[0] == "[1 2 3]\n"
