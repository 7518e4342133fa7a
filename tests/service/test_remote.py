"""tcp:// as an administrator sets it up, and a client that is written without libgpuc."""

import os
import re
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from service_driver import (
    HOST_ONLY,
    ROOT,
    TIMEOUT_S,
    attempt,
    complaint,
    output_of,
    run,
    wait_until,
)
from test_lifecycle import passing, stop_with_a_job_behind_an_endless_one

ANY_PORT = ["--listen", "tcp://127.0.0.1:0"]


def keygen(site, *words):
    return site.json("keygen", *words)["public_key"]


def settings(site):
    site.env["XDG_CONFIG_HOME"] = str(site.folder / "home/.config")
    keygen(site, "daemon.key")
    text = f"[remote]\nkey_file = {site.folder}/daemon.key\n"
    return f"{text}[user {os.geteuid()}]\nkey = {keygen(site)}\n"


def go_remote(site):
    """By the endpoint that the daemon logged."""
    site.env["GPUC_ENDPOINT"] = re.findall(r"listening on (tcp://\S+)", site.log())[-1]


def start_remote(site):
    site.listen += ANY_PORT
    site.start(settings(site))
    go_remote(site)


def tcp_sockets(process):
    lines = [Path(f"/proc/{process.pid}/net/{kind}") for kind in ("tcp", "tcp6")]
    rows = [row for path in lines if path.exists() for row in path.read_text().splitlines()[1:]]
    held = {str(fd.readlink()) for fd in Path(f"/proc/{process.pid}/fd").iterdir()}
    return held & {f"socket:[{row.split()[9]}]" for row in rows}


def test_tcp_is_off_until_an_endpoint_is_named(site):
    site.start(settings(site))
    assert not tcp_sockets(site.daemon)
    site.stop()
    start_remote(site)
    assert len(tcp_sockets(site.daemon)) == 1


def test_tcp_needs_the_daemons_key(site):
    assert "key_file" in complaint(attempt(*site.command, *site.listen, *ANY_PORT, env=site.env))
    site.config.write_text(f"[daemon]\nlisten = {ANY_PORT[1]}\n{settings(site)}")
    output_of(attempt(*site.command, "--check-config"))
    (site.folder / "daemon.key").chmod(0o644)
    assert "open to every user" in complaint(attempt(*site.command, "--check-config"), 2)


def test_keygen_makes_a_private_file_and_never_replaces_one(site):
    first = keygen(site, "a.key")
    path = site.folder / "a.key"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert first not in path.read_text()
    assert output_of(site.gpuctl("keygen", "a.key")).strip() == first != keygen(site, "b.key")
    assert "not a key file" in complaint(site.gpuctl("keygen", site.config), 2)
    assert site.config.read_text() == HOST_ONLY
    assert "No such file" in complaint(site.gpuctl("keygen", "nowhere/a.key"), 2)


def test_gpuctl_works_with_a_listed_key_and_no_other(site):
    start_remote(site)
    output_of(site.gpuctl("put", "w", "[1, 2, 3]"))
    assert site.json("run", "sum(w) + sum(arange(100000))", "w=@w") == 6 + 4999950000
    for command in ("health", "metrics", "top --count 1 --interval 0.1", "trace --duration 0.1"):
        assert output_of(site.gpuctl(*command.split()))
    with site.spawn([site.folder / "bin/gpuctl", "run", "sum(sin(arange(2**39)))"]) as endless:
        (session,) = wait_until(
            lambda: [s for s in site.json("sessions")["sessions"] if s["running"]]
        )
        assert " 127.0.0.1 " in output_of(site.gpuctl("sessions"))
        output_of(site.gpuctl("kill", str(session["id"])))
    assert endless.returncode == 3
    site.env["GPUC_KEY_FILE"] = str(site.folder / "other.key")
    assert "gpuctl keygen" in complaint(site.gpuctl("status"), 3)
    key = keygen(site)
    assert f"refuses the key {key}" in complaint(site.gpuctl("status"), 3)


def test_a_service_manager_may_hold_the_port(site):
    site.config.write_text(HOST_ONLY + settings(site))
    with socket.create_server(("127.0.0.1", 0)) as port:
        site.launch(**passing([port], site.command + site.listen))
    site.manager.hear("READY=1")
    go_remote(site)
    assert site.json("run", "6 * 7") == 42


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_example_needs_only_pyzmq_and_protobuf(site, is_remote):
    start_remote(site) if is_remote else site.start()
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={ROOT}/proto"]
    run(*protoc, f"--python_out={site.folder}", "gpuc.proto")
    words = [site.env["GPUC_ENDPOINT"], *[site.folder / "home/.config/gpuc/key"] * is_remote]
    env = {"PYTHONPATH": str(site.folder)}
    assert run(sys.executable, ROOT / "examples/foreign.py", *words, env=env).splitlines() == [
        "y = 2.5 * x = [0.0, 2.5, ..., 249997.5]",
        "sum(y) = 12499875000.0 on host",
    ]


def test_a_reload_and_the_watchdog_leave_a_remote_session_alone(site):
    site.listen += ANY_PORT
    site.start(config := settings(site), env={"WATCHDOG_USEC": "100000"})
    go_remote(site)
    client = site.client()
    client("kept = filled(1); job = endless(); xp.names()")
    site.reload(f"{config}jobs = 1\n")
    for _ in range(3):
        site.manager.hear("WATCHDOG=1")
    assert "over the limit jobs" in client.error("int(kept[5])")
    site.reload(config)
    assert client("int(kept[5])") == 6


def test_a_restart_drains_remote_jobs_and_a_late_client_gets_the_next_daemon(site):
    start_remote(site)
    port = int(site.env["GPUC_ENDPOINT"].rpartition(":")[2])
    busy = stop_with_a_job_behind_an_endless_one(site)

    def sockets():
        """Those of a connection that has closed stay listed for a while."""
        return Path("/proc/net/tcp").read_text().count(f":{port:04X} ")

    before = sockets()
    gpuctl = [site.folder / "bin/gpuctl", "run", "6 * 7"]
    late = site.spawn(gpuctl, stdout=subprocess.PIPE, text=True)
    wait_until(lambda: sockets() > before + 2)  # It has been turned away, and come again.
    assert busy("[first.cancel(), second.result().tolist()][1]") == [0, 2, 4]
    site.await_exit()
    assert "cancelling" not in site.log()
    site.listen[-1] = f"tcp://127.0.0.1:{port}"
    site.start(settings(site))
    assert late.communicate(timeout=TIMEOUT_S)[0] == "42\n"


def test_the_log_has_a_session_that_is_over_its_users_limit(site):
    start_remote(site)
    site.reload(f"{settings(site)}sessions = 0\n")
    assert "over the limit sessions" in site.gpuctl("status").stderr
    assert f"refused a request of user {os.geteuid()}" in site.log()
