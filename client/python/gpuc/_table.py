"""A function for each row of libgpuc's table, which also holds their rules and their text."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpuc import _core

# As `enum role` has them. A parameter's name tells how to understand a list that is given for it.
SETTING, OPERAND, OPERANDS, DTYPE, OFFSET = range(5)
_NAMES = {
    OPERAND: "a b c v x min max base weight bias prepend append sorter weights indices values"
    " fill_value constant_values repeats low high loc scale logits",
    OPERANDS: "arrays lists starts",
    DTYPE: "dtype from_ to kind arrays_and_dtypes",
    OFFSET: "k offset",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}


class Row(NamedTuple):
    name: str
    signature: str
    summary: str
    is_view: bool

    @property
    def parameters(self) -> list[str]:
        """Each with its star or its default."""
        return self.signature.split(", ")

    @property
    def is_random(self) -> bool:
        return self.signature.endswith("generator")

    @property
    def takes_device(self) -> bool:
        """Every function does, but those that make an array advertise it."""
        return "dtype=None" in self.signature and "axis" not in self.signature


def role_of(row: Row, name: str) -> int:
    if row.name == "linspace" and name in ("start", "stop"):
        return OPERAND
    return _ROLES.get(name, SETTING)


def _define(row: Row) -> Callable[..., Any]:
    given = row.parameters
    names = [text.lstrip("*").partition("=")[0] for text in given]
    required = sum("=" not in text and "*" not in text for text in given)
    signature = row.signature + (", *, device=None" if row.takes_device else "")
    return _core.define_function(
        row.name,
        f"{row.name}($module, {signature})\n--\n\n{row.summary}",
        row.is_view and row.name != "unstack",  # a view is one array
        given[0].startswith("*"),
        required,
        tuple((name, role_of(row, name)) for name in names),
    )


ROWS = {row[0]: Row(*row) for row in _core.function_table()}
FUNCTIONS = {name: _define(row) for name, row in ROWS.items()}
