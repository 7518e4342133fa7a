"""The libraries that gpuc is timed beside. Making a peer imports its library."""

import ast
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from programs import as_function

ELEMENTWISE = ("exp", "log", "sqrt", "tanh")
REDUCTIONS = ("argmin", "max", "mean", "sum")


def names_in(module: Any, erf: Callable[..., Any]) -> dict[str, Any]:
    """The functions that programs call, from a module that spells them as NumPy does."""
    names = {name: getattr(module, name) for name in (*ELEMENTWISE, *REDUCTIONS, "sort")}
    return names | {"erf": erf, "cumulative_sum": module.cumsum}


class NumPy:
    """Also the base of the other peers, which override what they do differently."""

    def __init__(self) -> None:
        self.version: str = np.__version__
        self.names = names_in(np, self.erf)

    @staticmethod
    def erf(x: Any) -> Any:
        import scipy.special

        return scipy.special.erf(x)

    def compile(self, text: str, parameters: list[str]) -> Callable[..., Any]:
        return as_function(text, parameters, self.names)

    def to_device(self, array: NDArray[Any]) -> Any:
        """Always a copy."""
        return array.copy()

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)

    def wait(self, result: Any) -> None:
        """Waits for the job that makes `result`, and all before it."""

    def trim(self) -> None:
        """Gives back cached device memory, for the next contender."""


class NumExpr(NumPy):
    """Elementwise work runs in numexpr. Views, reductions and erf are left to NumPy."""

    def __init__(self) -> None:
        import numexpr

        super().__init__()
        self.version = numexpr.__version__
        self.names |= {"evaluate": numexpr.evaluate, "float32": np.float32}

    def compile(self, text: str, parameters: list[str]) -> Callable[..., Any]:
        return super().compile(ast.unparse(ToNumExpr().visit(ast.parse(text))), parameters)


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

        def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda x, axis=None, keepdims=False: function(x, dim=axis, keepdim=keepdims)

        self.torch = torch
        self.version = torch.__version__
        self.names = names_in(torch, torch.erf) | {"max": torch.amax}
        self.names |= {name: reduction(self.names[name]) for name in REDUCTIONS}
        self.names["sort"] = lambda x: torch.sort(x).values
        self.names["cumulative_sum"] = lambda x: torch.cumsum(x, 0)
        functional = torch.nn.functional
        self.names |= {
            "float16": lambda x: x.half(),
            "float32": lambda x: x.float(),
            "gelu": functional.gelu,
            "layer_norm": lambda x: functional.layer_norm(x, x.shape[-1:]),
            "relu": torch.relu,
            "sigmoid": torch.sigmoid,
            "softmax": lambda x, axis: torch.softmax(x, axis),
            "top_k": torch.topk,
        }

    def to_device(self, array: NDArray[Any]) -> Any:
        return self.torch.from_numpy(array).to(self.device, copy=True)

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.cpu())

    def wait(self, result: Any) -> None:
        self.torch.cuda.synchronize()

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
        self.names = names_in(cupy, cupyx.scipy.special.erf)

    def to_device(self, array: NDArray[Any]) -> Any:
        return self.cupy.asarray(array)

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray(self.cupy.asnumpy(array))

    def wait(self, result: Any) -> None:
        self.cupy.cuda.get_current_stream().synchronize()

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
        self.names = names_in(jax.numpy, jax.scipy.special.erf)
        # Fails without a GPU, where JAX would otherwise be timed on the CPU.
        jax.devices(self.platform)

    def compile(self, text: str, parameters: list[str]) -> Callable[..., Any]:
        function: Callable[..., Any] = self.jax.jit(super().compile(text, parameters))
        return function

    def to_device(self, array: NDArray[Any]) -> Any:
        return self.jax.device_put(array)

    def wait(self, result: Any) -> None:
        result.block_until_ready()


GPU_PEERS: dict[str, type[NumPy]] = {
    "PyTorch": PyTorch,
    "torch.compile": TorchCompile,
    "CuPy": CuPy,
    "JAX": Jax,
}
CPU_PEERS: dict[str, type[NumPy]] = {"NumPy": NumPy, "numexpr": NumExpr}
