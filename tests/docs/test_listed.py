"""The shell samples that a test cannot run. Each command gets what check it can have instead."""

import functools
import getopt
import importlib
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from docs_driver import BUILD, ROOT, covers, on_page

REASONS = {
    "README/gpuc": "it runs these tests",
    "ecosystem/dask": "it needs several machines; tests/python runs a cluster on the loopback",
    "python/the-array-api-standard": "it downloads another project's suite",
    "remote/setting-it-up-2": "it changes the system; tests/service does so in a namespace",
    "robustness/the-soak": "it needs a GPU, and minutes",
    "service/installing": "it changes the system; make test-deb does so in a namespace",
    "service/installing-2": "it changes the system; tests/service does so in a namespace",
    "service/the-journal": "it needs the service; tests/service boots one",
    "service/containers": "it needs Docker and the service",
    "service/a-user-s-own-service": "it needs systemd; tests/service boots one",
    "testing/gpuc-test": "it runs other suites, some on a GPU",
    "testing/gpuc-faults": "it runs other suites, some on a GPU",
    "testing/fuzzing": "it needs a finding",
} | dict.fromkeys(on_page("performance", "sh"), "benchmarks take up to hours")

# Other projects' programs, with nothing of gpuc's in their words but variables.
ONLY_SYNTAX = {"build/venv/bin/pip", "cd", "export", "git", "pytest", "systemd-sysusers"}
ASSIGNMENT = re.compile(r"([A-Z_]+)=(.*)")


@functools.cache
def text_of(*patterns):
    paths = (path for pattern in patterns for path in ROOT.glob(pattern))
    return "".join(path.read_text("utf-8") for path in paths)


def operands(words):
    return [word for word in words if not word.startswith("-")]


def check_make(reader, words):
    makefiles = text_of("Makefile", "mk/*.mk").replace("\\\n", "")
    targets = " ".join(re.findall(r"^\.PHONY:(.*)", makefiles, re.MULTILINE)).split()
    for word in operands(words):
        setting = ASSIGNMENT.match(word)
        assert f"$({setting[1]})" in makefiles if setting else word in targets, word


def check_benchmark(reader, words):
    script = ROOT / words[0]
    assert script.exists()
    if script.name == "chart.py":
        point = {"part": "score", "case": "1 process", "contender": "gpuc"}
        figures = {"many": [point | {"reading": {"figures": {"jobs/s": 1000}}}]}
        (reader.folder / words[1]).write_text(json.dumps(figures))
        reader.shell(shlex.join([sys.executable, str(script), *words[1:]]))
        assert "<rect" in (reader.folder / words[2]).read_text()
    elif words[1:]:
        with mock.patch.multiple(sys, argv=words, path=[str(script.parent), *sys.path]):
            importlib.import_module(script.stem).parse_arguments()


def check_dask(reader, words):
    if sys.version_info < (3, 11):
        pytest.skip("gpuc needs Python 3.11")
    with mock.patch.object(sys, "path", [str(BUILD / "python"), *sys.path]):
        command = importlib.import_module(f"distributed.cli.dask_{words[0]}").main
        options = command.make_context(words[0], words[1:]).params
        assert not options["preload_argv"]  # where it puts the options that it does not know
        for module in options["preload"]:
            assert importlib.import_module(module).dask_setup


def check_suites(reader, words):
    for name in words:
        assert name == "-host" or f"X({name})" in text_of("tests/suites.h")


def check_sweeps(reader, words):
    source = text_of("tests/faults/sweep.c")
    letters = re.search(r'getopt\(argc, argv, "(.*)"', source)[1]
    _, sweeps = getopt.getopt(words, letters)
    assert [name for name in sweeps if f'"{name}"' not in source] == []


def check_soak(reader, words):
    """It parses the options that come before --help."""
    reader.shell(shlex.join(["build/bin/gpuc-soak", *words, "--help"]))


def check_fuzzer(reader, words):
    assert (ROOT / "tests/fuzz/graph.c").exists()
    assert "findings" in text_of("mk/fuzz.mk")
    assert Path(words[0]).parent == Path("build/fuzz/findings")


def check_gpuctl(reader, words):
    """With the reader's folder for the system's."""
    reader.output(*(word.replace("/etc/gpuc/", "") for word in words))


def check_units(reader, words):
    scope = "user" if "--user" in words else "system"
    for unit in operands(words)[1:]:
        name = unit if "." in unit else f"{unit}.service"
        assert list(ROOT.glob(f"packaging/systemd/{scope}/{name}*"))


def check_journal(reader, words):
    check_units(reader, ["status", words[words.index("-u") + 1]])
    source = text_of("daemon/*/*.c")
    for field, value in (found.groups() for found in map(ASSIGNMENT.match, words) if found):
        assert f'"{field}=' in source
        assert field != "GPUC_EVENT" or f'"{value}"' in source


def check_account(name):
    assert f"\nu {name} " in text_of("packaging/systemd/sysusers.conf")


def check_container(reader, words):
    outside, inside, _ = words[words.index("-v") + 1].split(":")
    assert outside == inside
    assert f"ListenStream={inside}/gpuc\n" in text_of("packaging/systemd/system/gpucd.socket")
    check_account(re.search(r"getent group (\w+)", " ".join(words))[1])


def check_installed(reader, words):
    """The last word is a path that the makefile writes."""
    path = words[-1].replace("./build", "$(BUILD)").replace("/etc", "$(SYSCONFDIR)")
    assert path in text_of("mk/install.mk")


CHECKS = {
    "adduser": lambda reader, words: check_account(words[-1]),
    "apt": check_installed,
    "build/bin/gpuc-faults": check_sweeps,
    "build/bin/gpuc-soak": check_soak,
    "build/bin/gpuc-test": check_suites,
    "build/fuzz/bin/fuzz-graph": check_fuzzer,
    "chown": lambda reader, words: check_account(words[0].rstrip(":")),
    "dask": check_dask,
    "docker": check_container,
    "gpuctl": check_gpuctl,
    "journalctl": check_journal,
    "make": check_make,
    "python3": check_benchmark,
    "sudoedit": check_installed,
    "systemctl": check_units,
}


def check_variable(reader, name, value):
    if name == "CK_RUN_SUITE":
        check_suites(reader, [value])
    elif name.startswith(("GPUC_", "CK_")):
        assert f'"{name}"' in text_of("client/lib/*.c", "tests/**/*.c")


@covers(*REASONS)
def test_what_can_be_checked(reader, sample):
    subprocess.run(["bash", "-n"], input=sample.text, text=True, check=True)
    for command in re.split("\n|&&", sample.text.replace("\\\n", "")):
        words = shlex.split(command, comments=True)
        while words and ((setting := ASSIGNMENT.match(words[0])) or words[0] == "sudo"):
            if setting:
                check_variable(reader, *setting.groups())
            del words[0]
        if words and words[0] not in ONLY_SYNTAX:
            CHECKS[words[0]](reader, words[1:])
