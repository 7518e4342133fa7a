"""sessions, kill, health, top, metrics and trace, each test on a daemon of its own."""

import json
import os
import re
import shutil
import signal
import subprocess
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import pytest
from gpuctl_driver import BIN, FAILED, MISUSED, Daemon, Gpuctl, read_screen

ALICE, BOB, ADMINISTRATORS = 61001, 61002, 62001  # not expected to have names
ENDLESS = "sum(sin(arange(2**39)))"
# Escapes for a terminal in 7 and 8 bits, a reordering mark, and what Prometheus and paths heed.
TITLE = 'a\x1b[2J\x9b\u202e\n"}\\ 9 ../../é'.encode() + b"\xff"
SHOWN = 'a [2J   "}\\ 9 ../../é?'
PROMTOOL = shutil.which("promtool", path=f"{os.environ['PATH']}:{BIN.parent / 'tools'}")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be other users")


def eventually(question):
    deadline = time.monotonic() + 60
    while not (answer := question()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return answer


class Site:
    """A daemon that anyone may use, with a gpuctl that anyone may run."""

    def __init__(self, stack):
        self.stack = stack
        settings = f"[daemon]\nadmin_group = {ADMINISTRATORS}\n[devices]\nbackends =\n"
        self.daemon = Daemon(settings, stays_local=True)  # Clients are told apart by pid and uid.
        stack.callback(self.daemon.stop)
        self.daemon.wait_for_devices()
        self.root = Path(self.daemon.folder.name)
        for folder, pattern in (("bin", "gpuctl"), ("lib", "libgpuc.so.*")):
            (self.root / folder).mkdir(mode=0o755)
            for path in (BIN.parent / folder).glob(pattern):
                shutil.copy(path, self.root / folder)
        self.root.chmod(0o755)
        for socket in ("gpuc", "gpuc.side"):
            (self.root / socket).chmod(0o666)
        self.gpuctl = Gpuctl(self.daemon.env, self.root, self.root / "bin" / "gpuctl")

    def launch(self, *words, title="gpuctl", **options):
        options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
        process = subprocess.Popen(
            [title, *words],
            executable=self.gpuctl.program,
            env=self.daemon.env | {"TERM": "xterm"},
            cwd=self.root,
            **options,
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def busy_client(self, **options):
        """A process whose job is running, and its session."""
        process = self.launch("run", ENDLESS, **options)

        def sessions():
            listed = self.gpuctl.json("sessions", "--pid", str(process.pid))["sessions"]
            return [session for session in listed if session["device_ns"] > 0]

        return process, eventually(sessions)[0]

    def start_trace(self, *words, **options):
        process = self.launch("trace", "--duration", "600", *words, **options)
        assert process.stderr.readline().startswith(b"Recording")
        return process


@pytest.fixture
def site():
    with ExitStack() as stack:
        yield Site(stack)


def as_user(user, *groups):
    return {"user": user, "group": user, "extra_groups": list(groups)}


def finish_trace(process):
    process.send_signal(signal.SIGINT)
    text, _ = process.communicate()
    assert process.returncode == 0
    assert text.isascii()
    return json.loads(text)["traceEvents"]


def samples_of(text):
    if not PROMTOOL:
        pytest.skip("make setup fetches promtool")
    subprocess.run([PROMTOOL, "check", "metrics"], input=text.encode(), check=True)
    lines = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    samples = {series: float(value) for series, _, value in lines}
    assert len(samples) == len(lines)
    return samples


def test_sessions_and_kill(site):
    gpuctl = site.gpuctl
    assert gpuctl.json("sessions")["sessions"] == []
    clients = [site.busy_client() for _ in range(3)]
    (first, session), (second, _), (third, last) = clients
    assert session["title"] == f"gpuctl run {ENDLESS}"
    assert (session["uid"], session["running"], session["jobs"]) == (os.geteuid(), 1, 0)
    assert re.search(rf"^ *{session['id']} +\S+ +{first.pid} ", gpuctl.text("sessions"), re.M)

    assert gpuctl.text("kill", str(session["id"])) == ""
    assert b"was killed" in first.communicate()[1]
    assert second.poll() is None
    gpuctl.output("kill", "--pid", str(second.pid))
    assert second.wait() != 0
    assert last["id"] in gpuctl.json("kill", "--user", session["user"])["killed"]
    assert third.wait() != 0
    eventually(lambda: gpuctl.json("status")["devices"][0]["memory"]["used"] == 0)
    assert "no session 1000" in gpuctl.error(MISUSED, "kill", "1000")
    assert "no session matches" in gpuctl.error(MISUSED, "kill", "--pid", str(first.pid))


def test_titles_stay_text(site):
    gpuctl = site.gpuctl
    files = set(site.root.rglob("*"))
    trace = site.start_trace()
    _, session = site.busy_client(title=TITLE)
    exact = TITLE[:-1].decode() + "?"
    assert session["title"].startswith(exact)
    assert gpuctl.output("sessions", "--json").isascii()
    for words in (["sessions"], ["top", "--interval", "0.01"]):
        assert SHOWN in gpuctl.text(*words)
    escaped = SHOWN.replace("\\", "\\\\").replace('"', '\\"')
    assert any(
        f'title="{escaped}' in key for key in samples_of(gpuctl.text("metrics", "--sessions"))
    )
    assert "title" not in gpuctl.text("metrics")
    assert finish_trace(trace)[-1]["args"]["command"].startswith(exact)

    gpuctl.output("kill", str(session["id"]))
    entry = site.daemon.log.read_text().split("\n")[-2]
    assert f"killed session {session['id']}" in entry
    assert "a\\x1b[2J\\xc2\\x9b" in entry
    assert set(site.root.rglob("*")) == files


@needs_root
def test_users_see_their_own_and_administrators_all(site):
    gpuctl = site.gpuctl
    bob, administrator = as_user(BOB), as_user(BOB + 1, ADMINISTRATORS)
    traces = [site.start_trace(**bob), site.start_trace(**administrator)]
    process, session = site.busy_client(title="secret", **as_user(ALICE))
    gpuctl.output("run", "sum([1, 2])", **bob)

    for words in (["sessions"], ["top", "--interval", "0.01"], ["metrics", "--sessions"]):
        for form in ([], ["--json"]):
            assert "secret" in gpuctl.text(*words, *form, **administrator)
            assert not re.search(rf"secret|(?<![\d.]){ALICE}\b", gpuctl.text(*words, *form, **bob))
    users = [{e["args"]["user"] for e in finish_trace(trace) if e["ph"] == "X"} for trace in traces]
    assert users == [{str(BOB)}, {str(ALICE), str(BOB)}]

    # Another's session looks like none.
    for number in (session["id"], 1000):
        assert f"you have no session {number}" in gpuctl.error(MISUSED, "kill", str(number), **bob)
    assert "of yours" in gpuctl.error(MISUSED, "kill", "--user", str(ALICE), **bob)
    assert process.poll() is None
    gpuctl.output("kill", str(session["id"]), **administrator)
    assert b"was killed" in process.communicate()[1]


def test_health_runs_a_kernel(on_device, device):
    def launches():
        return {d["name"]: d["launches"] for d in on_device.json("status")["devices"]}[device]

    before = launches()
    report = on_device.json("health", "--device", device, "--timeout", "600")
    assert report["healthy"]
    assert [(d["name"], d["error"]) for d in report["devices"]] == [(device, None)]
    assert launches() == before + 1


def test_health_says_what_is_wrong(site):
    assert re.search(r"^host +ok ", site.gpuctl.text("health"), re.M)
    for words, cause in ((["--device", "cuda:9"], "cuda:9"), (["--timeout", "1e-9"], "host: ")):
        process = site.gpuctl.start("health", "--json", *words)
        assert process.returncode == FAILED
        assert cause in process.stderr.decode()
        assert not json.loads(process.stdout)["healthy"]


def test_metrics(site):
    gpuctl = site.gpuctl
    gpuctl.output("put", "w", "[1, 2, 3]", "--no-persist")
    gpuctl.error(FAILED, "run", "w[[7]]", "w=@w")
    gpuctl.output("metrics", "-o", "gpuc.prom")
    samples, status = samples_of((site.root / "gpuc.prom").read_text()), gpuctl.json("status")
    host = status["devices"][0]
    assert samples["gpuc_jobs_failed_total"] == status["jobs"]["failed"] == 1
    assert samples['gpuc_device_memory_used_bytes{device="host"}'] == host["memory"]["used"] > 0
    busy = samples['gpuc_device_busy_seconds_total{device="host"}']
    assert busy == pytest.approx(host["activity"]["busy_ns"] / 1e9, abs=1e-6)
    for family in ("gpuc_stream_jobs_total", "gpuc_user_jobs_total"):
        assert (
            sum(value for key, value in samples.items() if key.startswith(family)) == host["jobs"]
        )
    assert sum(len(family["samples"]) for family in gpuctl.json("metrics")["metrics"]) == len(
        samples
    )
    assert (status["forks"], status["tokens"]) == (0, 0)


def test_top_gives_each_clients_share(site):
    idle = site.launch("run", "x", "x=-")
    busy, _ = site.busy_client()
    process = site.launch("top", "--json", "--count", "0", "--interval", "0.2")
    for line in process.stdout:
        frame = json.loads(line)
        if len(frame["sessions"]) == 2 and frame["sessions"][0]["share"] > 0.5:
            break
    assert [s["pid"] for s in frame["sessions"]] == [busy.pid, idle.pid]
    assert frame["sessions"][1]["share"] == 0
    assert frame["users"][0]["share"] == frame["sessions"][0]["share"]
    assert 0 < frame["devices"][0]["busy"] <= 1
    assert site.gpuctl.text("top", "-n", "2", "--interval", "0.01").count("\nhost ") == 2


@pytest.mark.parametrize("ending", ["q", "interrupt", "no daemon"])
def test_top_puts_the_terminal_back(site, ending):
    screen, terminal = os.openpty()
    usual = termios.tcgetattr(terminal)
    process = site.launch("top", "--interval", "0.05", stdin=terminal, stdout=terminal)
    shown = b""
    while shown.count(b"COMMAND") < 2:
        shown += os.read(screen, 4096)
    if ending == "q":
        os.write(screen, b"q")
    else:
        (process if ending == "interrupt" else site.daemon.process).terminate()
    with ThreadPoolExecutor() as threads:
        rest = threads.submit(read_screen, screen)
        status, mode = process.wait(), termios.tcgetattr(terminal)
        os.close(terminal)
    assert (status == 0) == (ending != "no daemon")
    assert mode == usual
    assert shown.startswith(b"\x1b[?1049h")
    assert rest.result().endswith("\x1b[?25h\x1b[?1049l")


def test_trace_has_jobs_by_stream(site):
    gpuctl = site.gpuctl
    trace = site.start_trace()
    for _ in range(6):
        gpuctl.output("run", "sum(tanh(arange(9.0)))")
    gpuctl.error(FAILED, "run", "arange(3)[[7]]")
    _, session = site.busy_client()
    gpuctl.output("kill", str(session["id"]))
    eventually(lambda: gpuctl.json("status")["jobs"]["pending"] == 0)
    events = finish_trace(trace)

    names = {(e["pid"], e.get("tid")): e["args"]["name"] for e in events if e["ph"] == "M"}
    spans = [event for event in events if event["ph"] == "X"]
    assert [span["args"]["outcome"] for span in spans[:8]] == ["done"] * 6 + ["failed", "paused"]
    assert [span["args"]["job"] for span in spans] == [*range(7)] + [7] * (len(spans) - 7)
    assert spans[0]["name"].endswith("tanh, sum")
    assert [names[s["pid"], s["tid"]] for s in spans[:5]] == [f"stream {i % 4}" for i in range(5)]
    assert {names[span["pid"], None] for span in spans} == {"host"}
    assert all(0 <= a["ts"] < a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(spans))


def test_trace_ends_by_time_or_by_limit(site):
    site.gpuctl.output("trace", "--duration", "0.01", "-o", "idle.json")
    assert {e["ph"] for e in json.loads((site.root / "idle.json").read_text())["traceEvents"]} == {
        "M"
    }
    trace = site.start_trace("--limit", "2", "-o", "short.json")
    site.busy_client()
    assert b"Wrote 2 spans, which is the --limit" in trace.communicate()[1]
    events = json.loads((site.root / "short.json").read_text())["traceEvents"]
    assert sum(event["ph"] == "X" for event in events) == 2
    assert "add -o" in site.gpuctl.on_terminal("stdout", "trace")[0].stderr.decode()
