"""gpuc's functions, as the users of other libraries would write them."""

from collections.abc import Callable
from functools import cache
from typing import Any

from arrays import dtype_named

Names = dict[str, Any]

INVERSES = ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")
REDUCTIONS = ("all", "any", "argmax", "argmin", "logsumexp", "max", "mean", "min", "std", "sum")
DTYPES = ("bfloat16", "float16", "float32", "float64", "int16", "int32", "int64", "uint8")


def casts(convert: Callable[[Any, str], Any]) -> Names:
    """float32(x) and its like."""

    def cast(dtype: str) -> Callable[[Any], Any]:
        return lambda x: convert(x, dtype)

    return {dtype: cast(dtype) for dtype in DTYPES}


def public_names(module: Any) -> Names:
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


def composed_from(xp: Any, erf: Callable[[Any], Any]) -> Names:
    """What NumPy has no function for."""

    def shifted(x: Any, axis: int) -> Any:
        return x - x.max(axis, keepdims=True)

    def softmax(x: Any, axis: int = -1) -> Any:
        e = xp.exp(shifted(x, axis))
        return e / e.sum(axis, keepdims=True)

    def log_softmax(x: Any, axis: int = -1) -> Any:
        x = shifted(x, axis)
        return x - xp.log(xp.exp(x).sum(axis, keepdims=True))

    def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
        x = (x - x.mean(-1, keepdims=True)) / xp.sqrt(x.var(-1, keepdims=True) + eps)
        return x if weight is None else x * weight + bias

    def top_k(x: Any, k: int) -> tuple[Any, Any]:
        best = xp.argpartition(x, -k, -1)[..., -k:]
        best = xp.take_along_axis(best, xp.argsort(xp.take_along_axis(x, best, -1), -1), -1)
        return xp.take_along_axis(x, best[..., ::-1], -1), best[..., ::-1]

    def round_away(x: Any) -> Any:
        whole = xp.trunc(x)
        return whole + xp.trunc(2 * (x - whole))

    def dynamic_slice(x: Any, starts: list[Any], sizes: list[int]) -> Any:
        ranges = (slice(int(at), int(at) + n) for at, n in zip(starts, sizes, strict=True))
        return x[tuple(ranges)]

    return {
        "dynamic_slice": dynamic_slice,
        "erf": erf,
        "gelu": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
        "layer_norm": layer_norm,
        "log_base": lambda x, base: xp.log(x) / xp.log(base),
        "log_softmax": log_softmax,
        "logb": lambda x: (xp.frexp(x)[1] - 1).astype(x.dtype),
        "logsumexp": lambda x, axis: x.max(axis) + xp.log(xp.exp(shifted(x, axis)).sum(axis)),
        "make_complex": lambda real, imag: real + 1j * imag,
        "relu": lambda x: xp.maximum(x, 0),
        "round_away": round_away,
        "sigmoid": lambda x: 1 / (1 + xp.exp(-x)),
        "softmax": softmax,
        "take_axes": lambda x, lists: x[lists[0][:, None], lists[1]],
        "top_k": top_k,
    }


def writing_in(xp: Any) -> Names:
    """These give the array that was written to."""

    def scatter_add(x: Any, indices: Any, values: Any) -> Any:
        xp.add.at(total := x.copy(), indices, values)
        return total

    def add_along_axis(x: Any, indices: Any, values: Any) -> Any:
        return scatter_add(x, (xp.arange(len(x))[:, None], indices), values)

    def put(x: Any, indices: Any, values: Any) -> Any:
        x[indices] = values
        return x

    def put_along_axis(x: Any, indices: Any, values: Any, axis: int) -> Any:
        xp.put_along_axis(x, indices, values, axis)
        return x

    return {each.__name__: each for each in (scatter_add, add_along_axis, put, put_along_axis)}


def sampling_in(xp: Any) -> Names:
    rng = cache(lambda: xp.random.default_rng())

    def random(size: Any, dtype: Any) -> Any:
        return rng().random(size, dtype=dtype)

    def standard_normal(size: Any, dtype: Any) -> Any:
        return rng().standard_normal(size, dtype=dtype)

    def categorical(logits: Any) -> Any:
        return (logits - xp.log(-xp.log(random(logits.shape, logits.dtype)))).argmax(-1)

    return {
        "categorical": categorical,
        "integers": lambda low, high, size, dtype: rng().integers(low, high, size, dtype=dtype),
        "normal": lambda loc, scale, size, dtype: loc + scale * standard_normal(size, dtype),
        "permutation": lambda x: xp.random.permutation(x),
        "random": random,
        "standard_normal": standard_normal,
        "uniform": lambda low, high, size, dtype: low + (high - low) * random(size, dtype),
    }


def like_numpy(xp: Any, erf: Callable[[Any], Any]) -> Names:
    """For NumPy, CuPy and JAX."""
    names = public_names(xp) | casts(lambda x, dtype: x.astype(dtype_named(dtype)))
    names |= {f"a{name}": names[f"arc{name}"] for name in INVERSES}
    names |= composed_from(xp, erf) | writing_in(xp) | sampling_in(xp)
    return names | {
        "argsort": lambda x, axis=-1: xp.argsort(x, axis, kind="stable"),
        "astype": lambda x, dtype: x.astype(dtype),
        "bitwise_invert": xp.invert,
        "bitwise_left_shift": xp.left_shift,
        "bitwise_right_shift": xp.right_shift,
        "concat": xp.concatenate,
        "copy": lambda x: x.copy(order="C"),
        "cumulative_prod": xp.cumprod,
        "cumulative_sum": xp.cumsum,
        "imag": lambda x: x.imag.copy(),
        "permute_dims": xp.transpose,
        "pow": xp.power,
        "real": lambda x: x.real.copy(),
        "sliding_window_view": lambda *args: xp.lib.stride_tricks.sliding_window_view(*args),
        "unique_all": lambda x: xp.unique(x, True, True, True),
        "unique_counts": lambda x: xp.unique(x, return_counts=True),
        "unique_inverse": lambda x: xp.unique(x, return_inverse=True),
        "unique_values": xp.unique,
        "vecdot": names.get("vecdot", lambda a, b: (a.conj() * b).sum(-1)),
    }


def made_on(torch: Any, device: Callable[[], str]) -> Names:
    """PyTorch's functions that make an array from nothing."""

    def there(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, dtype=None: function(*args, dtype=dtype, device=device())

    def blank(size: Any, dtype: Any) -> Any:
        return torch.empty(size, dtype=dtype, device=device())

    same = ("arange", "eye", "full", "linspace", "ones", "zeros")
    return {name: there(getattr(torch, name)) for name in same} | {
        "categorical": lambda logits: torch.multinomial(torch.softmax(logits, -1), 1)[..., 0],
        "integers": lambda low, high, size, dtype: blank(size, dtype).random_(low, high),
        "normal": lambda loc, scale, size, dtype: blank(size, dtype).normal_(loc, scale),
        "permutation": lambda x: x[torch.randperm(len(x), device=device())],
        "random": there(torch.rand),
        "standard_normal": there(torch.randn),
        "uniform": lambda low, high, size, dtype: blank(size, dtype).uniform_(low, high),
    }


def pytorch(torch: Any, device: Callable[[], str]) -> Names:
    functional = torch.nn.functional

    def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x, axis=None, keepdims=False: function(x, dim=axis, keepdim=keepdims)

    def pad(x: Any, widths: Any, mode: str = "constant") -> Any:
        flat = [n for pair in widths[::-1] for n in pair]
        if mode == "constant":
            return functional.pad(x, flat)
        mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
        return functional.pad(x[None], flat, mode)[0]

    def take(x: Any, at: Any, axis: int | None = None) -> Any:
        return torch.take(x, at) if axis is None else torch.index_select(x, axis, at)

    names = public_names(torch) | composed_from(torch, torch.erf) | made_on(torch, device)
    names |= casts(lambda x, to: x.to(getattr(torch, to))) | {
        "logsumexp": torch.logsumexp,
        "max": torch.amax,
        "min": torch.amin,
        "std": lambda x, dim, keepdim: torch.std(x, dim, correction=0, keepdim=keepdim),
        "var": lambda x, dim, keepdim: torch.var(x, dim, correction=0, keepdim=keepdim),
    }
    names |= {name: reduction(names[name]) for name in (*REDUCTIONS, "var")}
    return names | {
        "add_along_axis": lambda x, at, values: torch.scatter_add(x, -1, at, values),
        "argsort": lambda x, axis=-1: torch.argsort(x, dim=axis, stable=True),
        "astype": lambda x, dtype: x.to(dtype),
        "bitwise_invert": torch.bitwise_not,
        "concat": lambda xs, axis=0: torch.cat(xs, axis),
        "conj": torch.conj_physical,
        "copy": lambda x: x.clone(memory_format=torch.contiguous_format),
        "count_nonzero": lambda x, axis=None: torch.count_nonzero(x, axis),
        "cumulative_prod": lambda x, axis=0: torch.cumprod(x, axis),
        "cumulative_sum": lambda x, axis=0: torch.cumsum(x, axis),
        "diff": lambda x, axis=-1: torch.diff(x, dim=axis),
        "equal": torch.eq,
        "flatnonzero": lambda x: torch.nonzero(x.ravel())[:, 0],
        "flip": lambda x, axis: torch.flip(x, (axis,)),
        "gelu": functional.gelu,
        "imag": lambda x: x.imag.clone(),
        "layer_norm": lambda x: functional.layer_norm(x, x.shape[-1:]),
        "ldexp": lambda x, power: x * 2.0**power,
        "log_softmax": lambda x, axis: torch.log_softmax(x, axis),
        "logb": lambda x: (torch.frexp(x)[1] - 1).to(x.dtype),
        "make_complex": torch.complex,
        "meshgrid": lambda *vectors: torch.meshgrid(*vectors, indexing="xy"),
        "nonzero": lambda x: torch.nonzero(x, as_tuple=True),
        "pad": pad,
        "permute_dims": torch.permute,
        "prod": lambda x, axis: torch.prod(x, axis),
        "put": torch.Tensor.put_,
        "put_along_axis": lambda x, at, values, axis: x.scatter_(axis, at, values),
        "real": lambda x: x.real.clone(),
        "relu": torch.relu,
        "repeat": lambda x, counts, axis=None: torch.repeat_interleave(x, counts, axis),
        "roll": lambda x, shift, axis: torch.roll(x, shift, axis),
        "scatter_add": lambda x, at, values: torch.index_add(x, 0, at, values),
        "sigmoid": torch.sigmoid,
        "sign": torch.sgn,
        "sliding_window_view": lambda x, width, axis: x.unfold(axis, width, 1),
        "softmax": lambda x, axis: torch.softmax(x, axis),
        "sort": lambda x, axis=-1: torch.sort(x, axis).values,
        "stack": lambda xs, axis=0: torch.stack(xs, axis),
        "take": take,
        "take_along_axis": lambda x, at, axis: torch.take_along_dim(x, at, axis),
        "top_k": torch.topk,
        "unique_all": lambda x: (None, None, *torch.unique(x, True, True, True)[1:]),
        "unique_counts": lambda x: torch.unique(x, return_counts=True),
        "unique_inverse": lambda x: torch.unique(x, return_inverse=True),
        "unique_values": torch.unique,
        "vecdot": torch.linalg.vecdot,
    }
