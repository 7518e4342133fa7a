"""The installed units under a real systemd, over a copy of this machine's files."""

import shutil
from pathlib import Path

import pytest
from machine import booted
from service_driver import complaint, wait_until

UNITS = "/etc/gpuc-test/units"
CONFIG = "/etc/gpuc/gpucd.conf"
ANSWER = "GPUC_AUTOSTART=0 gpuctl run '6 * 7'"


@pytest.fixture(scope="module")
def machine(staged, tmp_path_factory):
    """It starts nothing of this machine's but the journal."""
    if not Path("/lib/systemd/systemd").exists():
        pytest.skip("systemd is not installed")
    layer = tmp_path_factory.mktemp("layer")
    units = layer / UNITS[1:]
    units.mkdir(parents=True)
    for name in ("service", "socket"):
        shutil.copy(f"/lib/systemd/system/systemd-journald.{name}", units)
    for name in ("sysinit", "basic", "sockets", "shutdown", "multi-user"):
        (units / f"{name}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    (units / "default.target").write_text("[Unit]\nWants=systemd-journald.service\n")
    env = {"SYSTEMD_UNIT_PATH": f"{UNITS}:/usr/local/lib/systemd/system"}
    with booted(tmp_path_factory.mktemp("root"), layer, staged, env=env) as made:
        made.run("""systemd-sysusers /usr/local/lib/sysusers.d/gpucd.conf
            useradd --user-group --groups gpuc gpuc-alice
            useradd --user-group --create-home gpuc-bob""")
        yield made


@pytest.fixture
def service(machine):
    machine.run(f"printf '[devices]\\nbackends =\\n' > {CONFIG}; systemctl start gpucd.socket")
    yield machine
    machine.run(f"""systemctl stop gpucd.socket gpucd
        rm -rf {UNITS}/gpucd.service.d; systemctl daemon-reload""")


def test_a_member_starts_it_and_runs_jobs_on_every_device(service):
    service.run(f": > {CONFIG}")
    assert service.show("ActiveState") == "inactive"
    assert service.run(ANSWER, user="gpuc-alice") == "42"
    assert "refuses this user" in complaint(service.attempt(ANSWER, user="gpuc-bob"), 3)

    devices = [entry["GPUC_DEVICE"] for entry in service.journal("GPUC_EVENT=device")]
    assert "opencl:0" in devices
    for device in set(devices):
        assert service.run(f"gpuctl run 'arange(10).sum()' --device {device}") == "45"
    product = "gpuctl run '(ones((99, 99)) @ ones((99, 99))).max()' --json --device host"
    assert float(service.run(product)) == 99
    wait_until(lambda: "0 pending" in (text := service.show("StatusText")) and "Serving" in text)
    pid = service.show("MainPID")
    assert service.run(f"stat -c %U /proc/{pid}") == "gpuc"
    assert "Seccomp:\t2" in service.run(f"cat /proc/{pid}/status")


def test_reloading_and_the_journal(service):
    service.run(f"systemctl start gpucd; printf '[users]\\ndisk = 0\\n' >> {CONFIG}")
    pid = service.show("MainPID")
    service.run("systemctl reload gpucd")
    service.journal("GPUC_EVENT=reloaded")
    service.run(f"echo 'jobs = many' >> {CONFIG}")
    complaint(service.attempt("systemctl reload gpucd"))
    (mistake,) = service.journal("GPUC_EVENT=bad-settings")
    assert mistake["PRIORITY"] == "3"
    assert mistake["MESSAGE"].startswith(f"{CONFIG}:5: jobs")

    assert "disk" in complaint(service.attempt("gpuctl put w 1", user="gpuc-alice"))
    (refusal,) = service.journal("GPUC_EVENT=over-limit")
    assert refusal["GPUC_UID"] == service.run("id -u gpuc-alice")
    assert service.show("MainPID") == pid


def test_the_watchdog_replaces_a_stuck_daemon_and_names_come_back(service):
    service.run(f"""mkdir {UNITS}/gpucd.service.d
        printf '[Service]\\nWatchdogSec=2\\nWatchdogSignal=KILL\\n' > {UNITS}/gpucd.service.d/a.conf
        systemctl daemon-reload""")
    service.run("gpuctl put w '[7]'", user="gpuc-alice")
    folder, stuck = service.run("stat -c %i /run/gpuc"), service.show("MainPID")
    service.run(f"kill -STOP {stuck}")
    wait_until(lambda: service.show("MainPID") != stuck)
    assert service.run("gpuctl get w --json", user="gpuc-alice") == "[7]"
    service.run("systemctl restart gpucd.socket gpucd")
    assert service.run("stat -c %i /run/gpuc") == folder


def test_a_stop_drains(service):
    settings = r"[daemon]\ndrain = 1\n[users]\njob_time = unlimited\n"
    service.run(f"printf '{settings}' >> {CONFIG}; systemctl start gpucd")
    service.run("gpuctl run 'sin(arange(2 ** 42) * 1.5).sum()' >/dev/null 2>&1 &")
    wait_until(lambda: "1 pending" in service.show("StatusText"))
    service.run("systemctl stop gpucd")
    assert service.show("Result") == "success"
    service.journal("GPUC_EVENT=abandoned")


@pytest.mark.parametrize("address", ["*", "127.0.0.1", "lo"])
def test_a_remote_client_is_set_up_as_the_manual_says(service, address):
    key_file = "/etc/gpuc/gpucd.key"
    daemons = service.run(f"gpuctl keygen {key_file}; chown gpuc: {key_file}")
    bobs = service.run("gpuctl keygen", user="gpuc-bob")
    service.run(f"""printf '[daemon]\\nlisten = tcp://{address}:7391\\n' >> {CONFIG}
        printf '[remote]\\nkey_file = {key_file}\\n' >> {CONFIG}
        systemctl restart gpucd""")
    remote = f"GPUC_ENDPOINT=tcp://{daemons}@127.0.0.1:7391 {ANSWER}"
    assert "is not listed" in complaint(service.attempt(remote, user="gpuc-bob"), 3)
    service.run(f"printf '[user gpuc-bob]\\nkey = {bobs}\\n' >> {CONFIG}; systemctl reload gpucd")
    service.journal("GPUC_EVENT=reloaded", f"_PID={service.show('MainPID')}")
    assert service.run(remote, user="gpuc-bob") == "42"


def test_a_users_own_units(machine):
    runtime = f"/run/user/{machine.run('id -u gpuc-bob')}"
    machine.run(f"""install -d -m 700 -o gpuc-bob {runtime}
        systemd-run --uid gpuc-bob -p Type=notify -p Delegate=yes -E XDG_RUNTIME_DIR={runtime} \
            -E SYSTEMD_UNIT_PATH=/usr/local/lib/systemd/user:/usr/lib/systemd/user \
            /lib/systemd/systemd --user --unit=gpucd.socket""")

    def as_bob(script):
        return machine.run(f"export XDG_RUNTIME_DIR={runtime}; {script}", user="gpuc-bob")

    as_bob("systemctl --user start gpucd.socket")
    assert as_bob(f"{ANSWER} --device opencl:0") == "42"
    assert as_bob("systemctl --user is-active gpucd") == "active"
    as_bob("""mkdir -p ~gpuc-bob/.config/gpuc
        printf '[daemon]\\nidle_exit = 0\\n' > ~gpuc-bob/.config/gpuc/gpucd.conf
        systemctl --user reload gpucd""")
    wait_until(lambda: as_bob("systemctl --user show --value -p MainPID gpucd") == "0")
    assert as_bob(ANSWER) == "42"
