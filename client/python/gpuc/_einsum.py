"""numpy.einsum, as diagonals, sums and matrix products, taken from left to right."""

import math
import string
from typing import Any

import gpuc as xp
from gpuc import Array

# An array, with a letter for each axis.
Term = tuple[str, Array]


def _parse(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """The operands' letters and the result's, with other signs for the axes of an ellipsis."""
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    letters = given.replace("...", "").replace(",", "")
    if not set(letters + result.replace("...", "")) <= set(string.ascii_letters):
        raise ValueError(f"einsum: {subscripts!r} has a subscript that is not a letter")
    terms, longest = [], ""
    for term, rank in zip(given.split(","), ranks, strict=True):
        hidden = string.punctuation[: max(rank - len(term) + 3, 0)][::-1] if "..." in term else ""
        longest = max(longest, hidden, key=len)
        terms.append(term.replace("...", hidden))
    if not arrow:
        result = "..." + "".join(sorted(c for c in letters if letters.count(c) == 1))
    if [len(term) for term in terms] != ranks or (longest and "..." not in result):
        raise ValueError(f"einsum: {subscripts!r} does not fit operands with {ranks} axes")
    return terms, result.replace("...", longest)


def _without_repeats(letters: str, x: Array) -> Term:
    for letter in letters:
        while (first := letters.index(letter)) != (last := letters.rindex(letter)):
            if x.shape[first] != x.shape[last]:
                raise ValueError(f"einsum: the axes of {letter!r} differ in length")
            x = xp.diagonal(x, 0, first, last)
            letters = letters[:first] + letters[first + 1 : last] + letters[last + 1 :] + letter
    return letters, x


def _arranged(term: Term, wanted: str) -> Array:
    """With the wanted axes in that order, and summed over the others."""
    letters, x = term
    rest = [i for i, letter in enumerate(letters) if letter not in wanted]
    x = x.transpose([letters.index(letter) for letter in wanted] + rest)
    return x.sum(tuple(range(len(wanted), x.ndim)), x.dtype) if rest else x


def _contract(a: Term, b: Term, needed: str) -> Term:
    batch = "".join(c for c in a[0] if c in b[0] and c in needed)
    inner = "".join(c for c in a[0] if c in b[0] and c not in needed)
    rows = "".join(c for c in a[0] if c not in b[0] and c in needed)
    columns = "".join(c for c in b[0] if c not in a[0] and c in needed)
    left, right = _arranged(a, batch + rows + inner), _arranged(b, batch + inner + columns)
    n = len(batch)
    heights, depths = left.shape[n : n + len(rows)], left.shape[n + len(rows) :]
    widths = right.shape[n + len(inner) :]
    if depths != right.shape[n : n + len(inner)]:
        raise ValueError(f"einsum: the axes of {inner!r} differ in length")
    left = left.reshape(*left.shape[:n], math.prod(heights), math.prod(depths))
    product = left @ right.reshape(*right.shape[:n], math.prod(depths), math.prod(widths))
    return batch + rows + columns, product.reshape(product.shape[:n] + heights + widths)


def einsum(subscripts: Any, *operands: Any, dtype: Any = None, optimize: Any = False) -> Array:
    if not isinstance(subscripts, str):
        raise TypeError("einsum: the subscripts are not a string")
    arrays = [xp.asarray(x, dtype) for x in operands]
    common = xp.result_type(*arrays)
    letters, result = _parse(subscripts, [x.ndim for x in arrays])
    term, *others = map(_without_repeats, letters, (x.astype(common) for x in arrays))
    while others:
        term = _contract(term, others.pop(0), result + "".join(later for later, _ in others))
    return _arranged(term, result)
