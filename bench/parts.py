"""What the `many` suite measures. Each part gives its cases, and each case a few figures."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.util import find_spec
from statistics import median

import workloads
from arrays import Stored
from crowd import Task
from example_parts import read_actors, read_loader, read_simulation
from processes import ProcessError
from programs import Input
from report import Reading
from samples import Sample, draw
from teams import PYTHON, C, Gpuc, Team, gpu_memory_used
from workloads import BATCHED, MIX, SCORE, Workload

# TORCH is PyTorch where MPS would make no difference: one process on the GPU, or any on the CPU.
RIVAL, TIME_SLICED, TORCH, NUMPY = PEERS = "MPS", "time-sliced", "PyTorch", "NumPy"
LANGUAGES = C, PYTHON

PLAIN_PROCESSES = 12
CONNECTED, BUSY = 1000, 256
# Jobs that a client which does not block keeps in flight.
DEPTH = 4
# Seconds that an idle daemon is left to settle, and then watched.
SETTLING, IDLING = 0.5, 2.0
MOVES = 7


@dataclass
class Setting:
    """What the parts of one run share."""

    on_gpu: bool
    processes: Sequence[int]
    seconds: float  # of each point
    samples: dict[str, Sample] = field(default_factory=dict)
    memory_before: int | None = None  # bytes in use on the GPU before this team started

    @property
    def crowd_size(self) -> int:
        return max(self.processes)

    @property
    def torch_device(self) -> str:
        return "cuda" if self.on_gpu else "cpu"

    def sample(self, workload: Workload) -> Sample:
        if workload.name not in self.samples:
            self.samples[workload.name] = Sample(workload)
        return self.samples[workload.name]

    def tasks(self, team: Team, workload: Workload, count: int) -> list[Task]:
        return [team.task(self.sample(workload))] * count


Cases = Iterator[tuple[str, Callable[[], Reading]]]


def read_rate(setting: Setting, team: Team, tasks: list[Task]) -> Reading:
    point = team.measure(tasks, setting.seconds)
    figures = {
        "jobs/s": point.rate,
        "p50 us": point.latency_us(50),
        "p99 us": point.latency_us(99),
        "CPU us/job": point.cpu_seconds / point.jobs * 1e6,
    }
    if point.batch:
        figures["batch"] = point.batch
    return Reading(figures, team.describe(tasks, point))


def throughput(name: str, setting: Setting, team: Team) -> Cases:
    workload = workloads.named(name, setting.on_gpu)

    def read(count: int) -> Reading:
        tasks = setting.tasks(team, workload, setting.crowd_size)
        if count == setting.processes[0]:
            team.crowd.prepare(tasks)  # side by side, which is quicker than a few at a time
        return read_rate(setting, team, tasks[:count])

    for count in setting.processes:
        yield f"{count} processes" if count > 1 else "1 process", partial(read, count)


def plain(setting: Setting, team: Team) -> Cases:
    count = min(PLAIN_PROCESSES, setting.crowd_size)

    def read(workload: Workload) -> Reading:
        task = replace(team.task(setting.sample(workload)), mode="plain")
        return read_rate(setting, team, [task] * count)

    for workload in workloads.headline(setting.on_gpu)[:2]:
        yield f"{workload.name}, {count} processes", partial(read, workload)


def memory(setting: Setting, team: Team) -> Cases:
    def read() -> Reading:
        if setting.memory_before is None:
            raise ProcessError("nvidia-smi gave no figure")
        for workload in workloads.headline(setting.on_gpu):
            team.crowd.warm_up(setting.tasks(team, workload, setting.crowd_size))
        team.servers()  # fails if the rival is not under MPS
        return Reading({"GiB": (gpu_memory_used() - setting.memory_before) / 2**30})

    if setting.on_gpu:
        yield f"{setting.crowd_size} processes", read


def idle(setting: Setting, team: Gpuc) -> Cases:
    def read(clients: int) -> Reading:
        team.crowd.warm_up(setting.tasks(team, SCORE, setting.crowd_size))
        team.crowd.shrink(clients)
        time.sleep(SETTLING)
        return Reading({"% of a core": 100 * team.idle_share(IDLING)})

    for clients in (setting.crowd_size, 0):
        yield f"{clients} idle clients", partial(read, clients)


def mix(setting: Setting, team: Team) -> Cases:
    def read() -> Reading:
        chosen = (MIX[i % len(MIX)] for i in range(setting.crowd_size))
        return read_rate(setting, team, [team.task(setting.sample(each)) for each in chosen])

    yield f"{setting.crowd_size} processes", read


def neighbour(setting: Setting, team: Team) -> Cases:
    def read() -> Reading:
        pair = (SCORE, workloads.heavy_neighbour(setting.on_gpu))
        tasks = [team.task(setting.sample(each)) for each in pair]
        score_alone = team.measure(tasks[:1], setting.seconds)
        heavy_alone = team.measure(tasks, setting.seconds, skip=1)
        together = team.measure(tasks, setting.seconds)
        score, heavy = together.of(0), together.of(1)
        figures = {
            "p99 us": score.latency_us(99),
            "p50 us": score.latency_us(50),
            "p99 us alone": score_alone.latency_us(99),
            "heavy jobs/s": heavy.rate,
            "heavy jobs/s alone": heavy_alone.rate,
            "% kept": 100 * heavy.rate / heavy_alone.rate,
        }
        return Reading(figures, team.describe(tasks, together))

    yield "score", read


def fairness(setting: Setting, team: Gpuc) -> Cases:
    pair = workloads.unequal_pair(setting.on_gpu)
    costs: list[float] = []  # seconds of the device that a job takes

    def tasks(depth: int) -> list[Task]:
        return [team.task(setting.sample(each), depth) for each in pair]

    def read(depth: int) -> Reading:
        for i in range(len(costs), len(pair)):
            # With jobs in flight the device never waits for the client. They may end in bunches, so
            # this counts all of them, up to the last.
            alone = team.measure(tasks(DEPTH)[: i + 1], setting.seconds, skip=i)
            costs.append(alone.times[0][-1] / 1e9 / alone.jobs)
        together = team.measure(tasks(depth), 3 * setting.seconds)
        figures = {}
        for i, (workload, cost) in enumerate(zip(pair, costs, strict=True)):
            figures[f"{workload.name} %"] = 100 * together.of(i).rate * cost
            figures[f"{workload.name} ms/job"] = 1e3 * cost
        return Reading(figures, team.describe([], together))

    yield "blocking", partial(read, 1)
    yield f"{DEPTH} in flight", partial(read, DEPTH)


@cache
def array_to_move(length: int) -> Stored:
    return draw(Input((length,)))


def transfer(setting: Setting, team: Team) -> Cases:
    length = 1 << (26 if setting.on_gpu else 22)

    def read(pinned: bool) -> Reading:
        array = array_to_move(length)
        (member,) = team.crowd.gather(1)
        seconds = team.crowd.ask(member, "move", array=array, pinned=pinned, rounds=MOVES)
        rates = {f"{way} GB/s": 4 * length / median(seconds[way]) / 1e9 for way in ("up", "down")}
        return Reading(rates)

    yield "shared or pinned", partial(read, True)
    yield "ordinary", partial(read, False)


def clients(setting: Setting, team: Gpuc) -> Cases:
    def read_connected() -> Reading:
        start = time.monotonic()
        team.crowd.prepare(setting.tasks(team, SCORE, CONNECTED))
        seconds = time.monotonic() - start
        if (sessions := team.daemon.status()["sessions"]) < CONNECTED:
            raise ProcessError(f"the daemon has only {sessions} sessions")
        return Reading({"right results": CONNECTED, "s to serve all": seconds})

    def read_busy(count: int) -> Reading:
        team.crowd.shrink(count)
        return read_rate(setting, team, setting.tasks(team, SCORE, count))

    yield f"{CONNECTED} connected", read_connected
    for count in (BUSY, setting.crowd_size):
        yield f"{count} busy", partial(read_busy, count)


def batching(setting: Setting, team: Gpuc) -> Cases:
    def read(workload: Workload) -> Reading:
        batched = read_rate(setting, team, setting.tasks(team, workload, setting.crowd_size))
        config = f"{team.config}[devices]\nbatch = 1\n"
        other = replace(team, config=config, started=None, cleanup=ExitStack())
        with closing(other):
            plain = read_rate(setting, other, setting.tasks(other, workload, setting.crowd_size))
        figures = {
            "gain": batched.figures["jobs/s"] / plain.figures["jobs/s"],
            "jobs/s without": plain.figures["jobs/s"],
        }
        return Reading(figures | batched.figures, batched.how)

    for workload in BATCHED:
        yield workload.name, partial(read, workload)


def loader(setting: Setting, team: Team) -> Cases:
    if not find_spec("torch"):  # whose DataLoader it is
        return
    for workers in (4, 12) if setting.on_gpu else (2,):
        read = partial(read_loader, team, setting.torch_device, workers, 3 * setting.seconds)
        yield f"{workers} workers", read


def actors(setting: Setting, team: Team) -> Cases:
    count = 200 if setting.on_gpu else 20
    yield f"{count} processes", partial(read_actors, team, count)


def simulation(setting: Setting, team: Team) -> Cases:
    steps = 100_000 if setting.on_gpu else 5000
    yield f"{steps} steps", partial(read_simulation, team, steps)


@dataclass(frozen=True)
class Part:
    meaning: str
    cases: Callable[..., Cases]  # given a Setting and a Team
    peers: tuple[str, ...] = ()
    compared: tuple[str, ...] = ()  # the figures that are given as ratios
    tuned: tuple[str, ...] = ()  # the workloads that the rival may compile
    languages: tuple[str, ...] = (C,)  # of gpuc's clients
    cpu_peers: tuple[str, ...] = ()  # in place of `peers`, without a GPU


def throughput_part(name: str, *peers: str, cpu_peers: tuple[str, ...] = ()) -> Part:
    return Part(
        "Each process gives one input, waits, and reads the output",
        partial(throughput, name),
        (RIVAL, TIME_SLICED, *peers),
        compared=("jobs/s",),
        tuned=(name,),
        languages=LANGUAGES,
        cpu_peers=cpu_peers,
    )


# In the order of their running. `memory` comes before the parts that load anything else.
PARTS = {
    "features": throughput_part("features", NUMPY, cpu_peers=(NUMPY,)),
    "score": throughput_part("score"),
    "search": throughput_part("search"),
    "memory": Part(
        "GPU memory of processes that hold features, score and search", memory, (RIVAL,), ("GiB",)
    ),
    "embed": throughput_part("embed", cpu_peers=(TORCH,)),
    "plain": Part(
        "Plain Python code, without compile or a CUDA graph",
        plain,
        (RIVAL,),
        ("jobs/s",),
        languages=(PYTHON,),
    ),
    "idle": Part("CPU time of a daemon that has no jobs", idle),
    "mix": Part(
        f"{len(MIX)} small programs, each process running one. The rival is eager PyTorch in CUDA"
        " graphs: torch.compile is not tried",
        mix,
        (RIVAL,),
        ("jobs/s",),
    ),
    "neighbour": Part(
        "One process running score, beside one whose heavy job is a long tanh and a large product",
        neighbour,
        (RIVAL, TIME_SLICED),
        ("p99 us",),
        tuned=("score",),
    ),
    "fairness": Part("Shares of the device, of two clients whose jobs differ in cost", fairness),
    "transfer": Part(
        "Moving one array to the device and back", transfer, (RIVAL,), ("up GB/s", "down GB/s")
    ),
    "clients": Part("Very many clients running score", clients),
    "batching": Part("The gain over a daemon that does not batch", batching),
    "loader": Part(
        "Forked DataLoader workers crop, flip and normalise images for a trainer",
        loader,
        (TORCH,),
        ("images/s",),
        languages=(PYTHON,),
        cpu_peers=(TORCH,),
    ),
    "actors": Part(
        "Processes sample actions from a policy that is republished every second",
        actors,
        (NUMPY,),
        ("actions/s",),
        languages=(PYTHON,),
        cpu_peers=(NUMPY,),
    ),
    "simulation": Part(
        "One process steps a 256x256 heat stencil",
        simulation,
        (TORCH,),
        ("steps/s",),
        languages=LANGUAGES,
        cpu_peers=(NUMPY,),
    ),
}
