"""Several users of one daemon: what they cannot do to each other, and their limits."""

import pytest
from service_driver import (
    ALICE,
    BOB,
    CAROL,
    DEVICE,
    TEAM,
    complaint,
    need_namespaces,
    needs_root,
    output_of,
    wait_until,
)

pytestmark = needs_root


def succeeds(client, code):
    return "error" not in client.ask(code)


def test_only_the_group_is_admitted(site):
    site.share()
    assert site.json("run", "1 + 1", user=ALICE) == 2
    assert "refuses this user" in complaint(site.gpuctl("status", user=CAROL, groups=()), 3)
    assert site.path.stat().st_mode & 0o777 == 0o660


def test_neither_can_read_list_replace_or_remove_the_others_names(site):
    site.share()
    output_of(site.gpuctl("put", "w", "[1]", user=ALICE))
    theirs = f"@{ALICE}/w"
    for user in (BOB, None):
        assert site.json("ls", user=user) == {"names": []}
        assert "shares nothing" in complaint(site.gpuctl("get", theirs, user=user), 2)
        assert "only its owner" in complaint(site.gpuctl("put", theirs, "[2]", user=user))
        assert site.gpuctl("rm", theirs, user=user).returncode != 0
    output_of(site.gpuctl("put", "w", "[2]", user=BOB))
    output_of(site.gpuctl("rm", "w", user=BOB))
    assert site.json("get", "w", user=ALICE) == [1]
    stored = site.folder / f"state/names/{ALICE}/w.safetensors"
    assert "PermissionError" in site.client(BOB).error(f"open('{stored}')")


def test_neither_can_claim_or_free_the_others_tensors(site):
    site.use(DEVICE)
    site.share()
    alice, bob = site.client(ALICE), site.client(BOB)
    alice("x = filled(1)")
    assert "another user's" in bob.error(f"xp.claim('{alice('xp.share(x)')}')")
    # His handles have the same numbers as hers.
    bob("x = filled(2); del x; filled(1)")
    assert alice("x[:3].tolist()") == [1, 2, 3]


def test_by_default_one_user_leaves_memory_for_the_rest(site):
    site.use(DEVICE)
    site.share("[memory]\ndevice_limit = 64M\nslab = 1M\n")
    alice, bob = site.client(ALICE), site.client(BOB)
    error = alice.error("held = []\nfor _ in range(7): held.append(filled(10))")
    assert error.startswith("QuotaExceeded")
    assert f"{DEVICE}: over the limit device_memory" in error
    assert alice("len(held)") == 4
    assert bob("int(filled(10)[0])") == 1
    alice("held.pop(); held.append(filled(10))")
    assert site.log().count(f"refused a request of user {ALICE}") == 1


def test_the_defaults_spare_the_daemons_own_user(site):
    site.use(DEVICE)
    site.share("[memory]\ndevice_limit = 64M\nslab = 1M\n")
    assert site.client()("int(filled(60)[0])") == 1


def test_memory_is_counted_over_sessions_and_given_back_when_one_dies(site):
    site.use(DEVICE)
    site.share(f"[users]\ndevice_memory = 12M\n[user {BOB}]\ndevice_memory = unlimited\n")
    first, second = site.client(ALICE), site.client(ALICE)
    first("x = filled(8)")
    assert "device_memory" in second.error("filled(8)")
    site.client(BOB)("filled(32)")
    first.process.kill()
    wait_until(lambda: succeeds(second, "filled(8)"))


def test_published_names_count_for_their_owner(site):
    site.share("[users]\ndevice_memory = 20M\n")
    alice, bob = site.client(ALICE), site.client(BOB)
    alice(f"xp.publish('w', filled(8), persist=False, group='{TEAM}')")
    assert "device_memory" in alice.error("filled(16)")
    assert bob(f"held = filled(16); assert xp.get('@{ALICE}/w')[0] == 1") is None
    bob("del held")
    alice("xp.unpublish('w')")
    wait_until(lambda: succeeds(alice, "filled(16)"))


def test_jobs_that_fit_one_at_a_time_take_turns(site):
    site.use(DEVICE)
    site.share("[users]\ndevice_memory = 12M\n")
    alice = site.client(ALICE)
    alice("def job(i): return xp.cumulative_sum(xp.arange(MIB) + i)[::-1][MIB - 1 :].sum()")
    alice("jobs = [xp.submit(job(i)) for i in range(12)]")
    assert alice("[int(job.result()) for job in jobs]") == list(range(12))
    (device,) = (each for each in site.json("status")["devices"] if each["name"] == DEVICE)
    assert 8 << 20 <= device["memory"]["peak"] <= 12 << 20


def test_shared_memory_is_counted_over_sessions(site):
    site.share("[users]\nshared_memory = 12M\n")
    first, second, bob = site.client(ALICE), site.client(ALICE), site.client(BOB)
    take = "buffer = xp.shared_empty((8 * MIB,), xp.uint8)"
    first(take)
    assert "over the limit shared_memory" in second.error(take)
    bob(take)
    first("del buffer; xp.names()")
    second(take)  # The first session had only been caching it.


def test_the_disk_is_counted_across_a_restart(site):
    limit = "[users]\ndisk = 3M\n"
    site.share(limit)
    alice = site.client(ALICE)
    alice("xp.publish('a', filled(2)); xp.publish('a', filled(2) * 5)")
    assert "over the limit disk" in alice.error("xp.append('a', filled(1))")
    alice("xp.publish('b', filled(2), persist=False)")
    site.client(BOB)("xp.publish('a', filled(2))")
    site.stop()
    site.share(limit)
    alice = site.client(ALICE)
    assert alice("[len(xp.get('a')), int(xp.get('a')[0])]") == [1 << 19, 5]
    assert "over the limit disk" in alice.error("xp.publish('b', filled(2))")
    site.reload(f"[daemon]\ngroup = {TEAM}\n[users]\ndisk = 0\n")
    alice("xp.publish('a', filled(1)); xp.unpublish('a')")  # Shrinking is always allowed.


def test_queued_jobs_are_counted_over_sessions(site):
    site.share("[users]\njobs = 2\n")
    first, second = site.client(ALICE), site.client(ALICE)
    small = "int(xp.arange(4).sum())"
    first("jobs = [endless(), endless()]; xp.names()")
    assert "over the limit jobs" in second.error(small)
    assert site.client(BOB)(small) == 6
    first("jobs[0].cancel()")
    wait_until(lambda: succeeds(second, small))


def test_sessions_are_counted(site):
    site.share("[users]\nsessions = 1\n")
    alice = site.client(ALICE)
    alice("xp.names()")
    assert "over the limit sessions" in site.gpuctl("status", user=ALICE).stderr
    output_of(site.gpuctl("status", user=BOB))
    alice.process.kill()
    wait_until(lambda: site.gpuctl("status", user=ALICE).returncode == 0)


ONE_STREAM = "[devices]\nstreams = 1\n"


def test_a_users_priority_comes_before_any_jobs(site):
    site.share(ONE_STREAM + f"[user {ALICE}]\npriority = high\n")
    alice, bob = site.client(ALICE), site.client(BOB)
    alice("with xp.policy(priority='low'): job = endless()")
    wait_until(lambda: site.json("status")["devices"][0]["slices"])
    bob("with xp.policy(priority='high'): job = xp.submit(xp.arange(4).sum())")
    assert "TimeoutError" in bob.error("job.result(0.5)")
    site.reload(f"[daemon]\ngroup = {TEAM}\n" + ONE_STREAM)
    assert bob("int(job.result())") == 6


@pytest.mark.parametrize(("heavy", "light"), [(ALICE, BOB), (BOB, ALICE)])
def test_time_goes_by_weight(site, heavy, light):
    site.share(ONE_STREAM + f"[user root]\npriority = high\n[user {heavy}]\nweight = 10\n")
    gate, clients = site.client(), {user: site.client(user) for user in (ALICE, BOB)}
    gate("job = endless()")
    wait_until(lambda: site.json("status")["devices"][0]["slices"])
    for client in clients.values():
        client("def work(i): return xp.sin(xp.arange(MIB, dtype=xp.float32) + i).sum()")
        client("jobs, ends = [xp.submit(work(i)) for i in range(40)], []; xp.names()")
        client("for job in jobs: job.add_done_callback(lambda _: ends.append(time.monotonic()))")
    gate("job.cancel()")
    wait_until(lambda: all(client("len(ends)") == 40 for client in clients.values()))
    assert clients[heavy]("max(ends)") < clients[light]("ends[20]")


def test_a_container_needs_only_the_folder_and_outlives_a_restart(site):
    need_namespaces()
    site.share()
    script = f"mount -t tmpfs none /run && mkdir /run/gpuc && mount -o bind,ro {site.path.parent} "
    script += f'/run/gpuc && mount -t tmpfs none {site.folder} && exec "$@"'
    container = ["unshare", "--mount", "--pid", "--net", "--ipc", "--kill-child", "--mount-proc"]
    alice = site.client(ALICE, [*container, "sh", "-c", script, "sh"], {"GPUC_ENDPOINT": ""})
    assert alice("__import__('os').getpid()") == 1
    alice("x = filled(4); xp.publish('w', x)")
    total = "int(np.asarray(xp.get('w')).sum())"
    assert alice(total) == sum(range((1 << 20) + 1))

    site.daemon.kill()
    site.daemon.wait()
    site.share()
    assert alice(total) == sum(range((1 << 20) + 1))
    assert "TensorLost" in alice.error("int(x[0])")
    assert site.json("ls", user=ALICE)["names"][0]["name"] == "w"
