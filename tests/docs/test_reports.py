"""The samples that watch a daemon. A figure differs from run to run, but not its place."""

import json
import os

from docs_driver import covers, without_figures

ALICE = {"alice": os.geteuid()}


def fields(value, path=""):
    """The path and the type of every value in a JSON document."""
    if isinstance(value, dict):
        return {field for key, item in value.items() for field in fields(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {field for item in value for field in fields(item, f"{path}[]")}
    return {(path, type(value).__name__)}


@covers("daemon/reports")
def test_status(reader, sample):
    assert fields(json.loads(sample.text)) == fields(reader.json("status"))


@covers("daemon/reports-2")
def test_explain(opencl_reader, sample):
    opencl_reader.noise("x", 1000)
    plan = opencl_reader.json("explain", "tanh(2.5 * x)", "x=x.npy", "--device", "opencl:0")
    stated = json.loads(sample.text)
    assert fields(stated) == fields(plan)
    assert stated["steps"][0]["ops"] == plan["steps"][0]["ops"]


@covers("monitoring/health")
def test_health(opencl_reader, sample):
    printed, stated = map(without_figures, opencl_reader.replay(sample.text))
    assert printed[: len(stated)] == stated  # A machine may have more devices.


@covers("monitoring/top")
def test_top(reader, idle_client, sample):
    def outline(text):
        """Its summary, and the headings of its tables."""
        return [without_figures(part)[0] for part in text.split("\n\n")]

    idle_client(reader), idle_client(reader)
    printed, stated = reader.replay(sample.text)
    assert outline(printed) == outline(stated)


@covers("monitoring/sessions-and-kill")
def test_each_way_to_kill(reader, idle_client, sample):
    first, second, third = (idle_client(reader) for _ in range(3))
    text = sample.adapted({"40213": second["pid"], " 17 ": f" {first['id']} "} | ALICE)
    listing, *kills = text.splitlines()
    assert reader.shell(listing).count("gpuctl top") == 3
    for kill, left in zip(kills, [[second, third], [third], []], strict=True):
        reader.shell(kill)
        sessions = reader.json("sessions")["sessions"]
        assert {each["id"] for each in sessions if each["is_open"]} == {each["id"] for each in left}


@covers("monitoring/sessions-and-kill-2")
def test_sessions(reader, idle_client, sample):
    idle_client(reader)
    assert fields(json.loads(sample.text)) == fields(reader.json("sessions"))


@covers("monitoring/metrics")
def test_metrics(reader, sample):
    reader.shell(sample.adapted({"/var/lib/prometheus/node-exporter": reader.folder}))
    assert "gpuc_device_busy_seconds_total{" in (reader.folder / "gpuc.prom").read_text()


@covers("monitoring/trace")
def test_trace(reader, sample):
    reader.shell(sample.adapted({"--duration 10": "--duration 0.05"}))
    assert json.loads((reader.folder / "trace.json").read_text())["otherData"]["dropped"] == 0


@covers("monitoring/explain-dot")
def test_a_drawing(reader, sample):
    reader.noise("x", 3, 4), reader.noise("w", 4, 2)
    reader.output("put", "weights", "w.npy")
    reader.shell(sample.text)
    assert "exp" in (reader.folder / "plan.svg").read_text()
