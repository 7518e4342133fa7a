"""The libraries that gpuc is timed beside. Making a peer imports its library."""

import ast
import os
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from programs import as_function
from spellings import like_numpy, pytorch

ELEMENTWISE = ("exp", "log", "sqrt", "tanh")


class UnsupportedError(Exception):
    """The peer has nothing of its own to run the program with."""


class NumPy:
    """Also the base of the other peers, which override what they do differently."""

    def __init__(self) -> None:
        self.version: str = np.__version__
        self.names = like_numpy(np, self.erf)

    @staticmethod
    def erf(x: Any) -> Any:
        import scipy.special

        return scipy.special.erf(x)

    def compile(self, text: str, parameters: list[str]) -> Callable[..., Any]:
        return as_function(text, parameters, self.names)

    def between_files(self, text: str, parameters: list[str]) -> Callable[..., Any]:
        """A job that is given the paths of .npy files: its result's, and then its inputs'."""
        program = self.compile(text, parameters)

        def job(result: str, *inputs: str) -> None:
            values = (self.to_device(np.asarray(np.load(each, mmap_mode="c"))) for each in inputs)
            np.save(result, self.to_host(program(*values)))

        return job

    def expect(self, inputs: list[NDArray[Any]]) -> None:
        """Makes the settings that such inputs need."""

    def to_device(self, array: NDArray[Any]) -> Any:
        """Always a copy."""
        return array.copy()

    def duplicate(self, array: Any) -> Any:
        return array.copy()

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)

    def wait(self, result: Any) -> None:
        """Waits for the job that makes `result`, and all before it."""

    def peak_bytes(self, program: Any, inputs: list[Any]) -> int:
        """The most that one job asks for at a time, beyond its inputs."""
        tracemalloc.start()
        try:
            program(*inputs)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def trim(self) -> None:
        """Gives back cached device memory, for the next contender."""


class NumExpr(NumPy):
    """Elementwise work runs in numexpr. Views, reductions and erf are left to NumPy."""

    def __init__(self) -> None:
        for setting in ("NUMEXPR_MAX_THREADS", "NUMEXPR_NUM_THREADS"):  # or it stops at 16
            os.environ.setdefault(setting, str(len(os.sched_getaffinity(0))))
        import numexpr

        super().__init__()
        self.version = numexpr.__version__
        self.names |= {"evaluate": numexpr.evaluate, "float32": np.float32}

    def compile(self, text: str, parameters: list[str]) -> Callable[..., Any]:
        if not any(map(ToNumExpr.is_elementwise, ast.walk(tree := ast.parse(text)))):
            raise UnsupportedError("it has no elementwise work")
        return super().compile(ast.unparse(ToNumExpr().visit(tree)), parameters)


class ToNumExpr(ast.NodeTransformer):
    """Rewrites each largest elementwise expression as one call of numexpr.evaluate."""

    def visit(self, node: ast.AST) -> Any:
        if not self.is_elementwise(node):
            return self.generic_visit(node)
        operands: dict[str, str] = {}
        formula = self.formula(node, operands)
        bindings = ", ".join(f"{name!r}: {operand}" for operand, name in operands.items())
        return ast.parse(f"evaluate({formula!r}, {{{bindings}}})", mode="eval").body

    @staticmethod
    def is_elementwise(node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return ast.unparse(node.func) in ELEMENTWISE
        return isinstance(node, ast.BinOp)

    def formula(self, node: ast.AST, operands: dict[str, str]) -> str:
        """The text for numexpr. `operands` gains a variable for each thing that it cannot say."""
        if isinstance(node, ast.BinOp):
            left, right = (ast.Name(self.formula(x, operands)) for x in (node.left, node.right))
            return f"({ast.unparse(ast.BinOp(left, node.op, right))})"
        if isinstance(node, ast.Call) and self.is_elementwise(node):
            return f"{ast.unparse(node.func)}({self.formula(node.args[0], operands)})"
        operand = ast.unparse(self.generic_visit(node))
        if isinstance(node, ast.Constant | ast.UnaryOp):
            operand = f"float32({operand})"  # a literal would make numexpr work in float64
        return operands.setdefault(operand, f"v{len(operands)}")


class PyTorch(NumPy):
    device = "cuda"

    def __init__(self) -> None:
        import torch

        self.torch = torch
        self.version = torch.__version__
        torch.set_float32_matmul_precision("highest")  # no TF32
        self.names = pytorch(torch, lambda: self.device)

    def to_device(self, array: NDArray[Any]) -> Any:
        if array.dtype.name == "bfloat16":  # which PyTorch cannot take from NumPy
            return self.to_device(array.view(np.int16)).view(self.torch.bfloat16)
        return self.torch.from_numpy(array).to(self.device, copy=True)

    def duplicate(self, array: Any) -> Any:
        return array.clone()

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray((array.float() if array.dtype == self.torch.bfloat16 else array).cpu())

    def wait(self, result: Any) -> None:
        self.torch.cuda.synchronize()

    def peak_bytes(self, program: Any, inputs: list[Any]) -> int:
        cuda = self.torch.cuda
        cuda.reset_peak_memory_stats()
        before = cuda.memory_stats()["requested_bytes.all.current"]
        self.wait(program(*inputs))
        return int(cuda.memory_stats()["requested_bytes.all.peak"] - before)

    def trim(self) -> None:
        self.torch.cuda.empty_cache()


class TorchCompile(PyTorch):
    def __init__(self) -> None:
        # Its pool of compilers would still be starting, on every core, while others are timed.
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        super().__init__()

    def compile(self, text: str, parameters: list[str]) -> Callable[..., Any]:
        function: Callable[..., Any] = self.torch.compile(
            super().compile(text, parameters), fullgraph=True, dynamic=False
        )
        return function


class CuPy(NumPy):
    def __init__(self) -> None:
        import cupy
        import cupyx.scipy.special

        self.cupy = cupy
        self.version = cupy.__version__
        self.names = like_numpy(cupy, cupyx.scipy.special.erf)

    def to_device(self, array: NDArray[Any]) -> Any:
        return self.cupy.asarray(array)

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray(self.cupy.asnumpy(array))

    def wait(self, result: Any) -> None:
        self.cupy.cuda.get_current_stream().synchronize()

    def peak_bytes(self, program: Any, inputs: list[Any]) -> int:
        live: dict[int, int] = {}  # bytes by address
        totals = [0]

        def allocated(mem_ptr: int, size: int, **_: int) -> None:
            live[mem_ptr] = size
            totals.append(sum(live.values()))

        hook = self.cupy.cuda.MemoryHook()
        hook.malloc_postprocess = allocated
        hook.free_postprocess = lambda mem_ptr, **_: live.pop(mem_ptr, None)
        with hook:
            self.wait(program(*inputs))
        return max(totals)

    def trim(self) -> None:
        self.cupy.get_default_memory_pool().free_all_blocks()


class Jax(NumPy):
    platform = "gpu"

    def __init__(self) -> None:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax
        import jax.scipy.special

        self.jax = jax
        self.version = jax.__version__
        self.names = like_numpy(jax.numpy, jax.scipy.special.erf)
        self.names["argsort"] = jax.numpy.argsort
        self.names["scatter_add"] = lambda x, at, values: x.at[at].add(values)
        # Fails without a GPU, where JAX would otherwise be timed on the CPU.
        jax.devices(self.platform)
        jax.config.update("jax_default_matmul_precision", "highest")  # no TF32

    def expect(self, inputs: list[NDArray[Any]]) -> None:
        self.jax.config.update("jax_enable_x64", any(each.itemsize == 8 for each in inputs))

    def compile(self, text: str, parameters: list[str]) -> Callable[..., Any]:
        function: Callable[..., Any] = self.jax.jit(super().compile(text, parameters))
        return function

    def to_device(self, array: NDArray[Any]) -> Any:
        return self.jax.device_put(array)

    def wait(self, result: Any) -> None:
        result.block_until_ready()

    def peak_bytes(self, program: Any, inputs: list[Any]) -> int:
        """Its allocator's peak cannot be reset, so this is its compiler's count."""
        plan = program.lower(*inputs).compile().memory_analysis()
        return int(plan.output_size_in_bytes + plan.temp_size_in_bytes - plan.alias_size_in_bytes)


GPU_PEERS: dict[str, type[NumPy]] = {
    "PyTorch": PyTorch,
    "torch.compile": TorchCompile,
    "CuPy": CuPy,
    "JAX": Jax,
}
# The peers that compile whole programs, as gpuc does.
COMPILERS = ("torch.compile", "JAX")
CPU_PEERS: dict[str, type[NumPy]] = {"NumPy": NumPy, "numexpr": NumExpr}
