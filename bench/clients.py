"""gpuc's Python package and gpuctl, as workers of the harness. They obey $GPUC_DEVICE."""

import subprocess
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray
from peers import NumPy
from processes import ProcessError, find_binaries
from spellings import casts, public_names


class Python(NumPy):
    """Plain code, without `compile`. Each job is waited for."""

    def __init__(self) -> None:
        import gpuc

        self.xp, rng = gpuc, gpuc.random.default_rng()
        self.version = gpuc.__version__
        self.names = public_names(gpuc) | casts(lambda x, dtype: x.astype(getattr(gpuc, dtype)))
        self.names |= {name: getattr(rng, name) for name in dir(rng) if not name.startswith("_")}

    def to_device(self, array: NDArray[Any]) -> Any:
        return self.xp.asarray(array)

    def duplicate(self, array: Any) -> Any:
        return self.to_device(self.to_host(array))

    def wait(self, result: Any) -> None:
        self.xp.eval(result)


class Gpuctl(NumPy):
    """A process for each job, which has files for its inputs and its result."""

    def __init__(self) -> None:
        self.gpuctl = find_binaries() / "gpuctl"
        self.version = self.call("--version").split()[-1]

    def call(self, *words: str) -> str:
        done = subprocess.run([self.gpuctl, *words], capture_output=True, text=True)
        if done.returncode != 0:
            raise ProcessError(done.stderr.strip())
        return done.stdout

    def between_files(self, text: str, parameters: list[str]) -> Callable[..., Any]:
        def job(result: str, *inputs: str) -> None:
            self.call(
                "run", text, *map("=".join, zip(parameters, inputs, strict=True)), "-o", result
            )

        return job


CLIENTS: dict[str, type[NumPy]] = {"gpuc Python": Python, "gpuctl": Gpuctl}
