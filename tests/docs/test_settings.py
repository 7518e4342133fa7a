"""gpucd's synopsis and configuration files, and the commands of a remote client."""

import contextlib
import os
import re
import subprocess

from docs_driver import BIN, HOST_ONLY, TIMEOUT_S, claim, covers

KEYGEN, REMOTE_CLIENT = claim("remote/setting-it-up"), claim("remote/setting-it-up-4")


@contextlib.contextmanager
def serving(reader, settings):
    """A daemon that listens where its settings say. It yields the first endpoint that it logs."""
    (reader.folder / "gpucd.conf").write_text(settings + HOST_ONLY)
    command = [BIN / "gpucd", "--config", "gpucd.conf", "--state-dir", "state"]
    options = {"cwd": reader.folder, "env": reader.env, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as daemon:
        try:
            log = ""
            while not (listening := re.search(r"listening on (\S+)", log)):
                log += (line := daemon.stderr.readline())
                assert line, log
            yield listening[1]
        finally:
            daemon.terminate()
        assert daemon.wait(TIMEOUT_S) == 0


@covers("daemon/gpucd")
def test_the_synopsis(reader, sample):
    options = re.findall(r"\[(--[^]]+)\]", sample.text)
    usage = reader.shell("gpucd --usage")
    assert options
    assert [each for each in options if f"[{each.replace(' ', '=')}]" not in usage] == []


@covers("daemon/configuration")
def test_a_shared_daemon(reader, sample):
    # The reader's own folder may be too long a path for a socket.
    place = {"/srv/gpuc": reader.env["XDG_RUNTIME_DIR"]}
    settings = sample.adapted(place | {"researchers": os.getegid(), "alice": os.geteuid()})
    with serving(reader, settings) as endpoint:
        assert f"listen = {endpoint}\n" in settings
        reader.env["GPUC_ENDPOINT"] = endpoint
        assert reader.json("run", "sum(arange(4))") == 6


@covers("remote/setting-it-up-3")
def test_a_remote_client(reader, sample):
    keys = {"ALICES_PUBLIC_KEY": reader.shell(KEYGEN.text).strip()}
    keys["THAT_OF_HER_LAPTOP"] = reader.json("keygen", "laptop.key")["public_key"]
    daemons_key = reader.json("keygen", "gpucd.key")["public_key"]
    place = {"/etc/gpuc": reader.folder, "*:7391": "127.0.0.1:0", "alice": os.geteuid()}
    with serving(reader, sample.adapted(keys | place)) as endpoint:
        server = {"DAEMONS_PUBLIC_KEY": daemons_key, "gpu-server:7391": endpoint.split("@")[1]}
        assert re.search("host +ok", reader.shell(REMOTE_CLIENT.adapted(server)))
