"""Arrays for other processes: published names, and tokens."""

from collections.abc import Mapping
from typing import Any

from gpuc import _core
from gpuc._array import Array
from gpuc._creation import asarray
from gpuc._policy import nanoseconds


def _change(name: str, value: Any, appends: bool, persist: bool | None, group: str | None) -> None:
    members = tuple(value) if isinstance(value, Mapping) else None
    arrays = tuple(map(asarray, (value,) if members is None else value.values()))
    has_options = persist is not None or group is not None
    is_transient = persist is not None and not persist
    _core.publish(name, members, arrays, appends, has_options, is_transient, group)


def publish(
    name: str, value: Any, *, persist: bool | None = None, group: str | None = None
) -> None:
    """Replaces a name with an array or a dict of them, atomically. "bert/bias" is one member.

    A name is on disk when this returns, unless persist=False. The Unix group `group` may read it as
    "@owner/name". Changing a member without either option leaves both as they were.
    """
    _change(name, value, False, persist, group)


def append(name: str, rows: Any, *, persist: bool | None = None, group: str | None = None) -> None:
    """Adds rows to a name, or a dict of them to its members, making what does not exist."""
    _change(name, rows, True, persist, group)


def unpublish(name: str) -> None:
    """Removes a name or a member. Arrays that came from it stay valid."""
    _core.unpublish(name)


def names() -> list[str]:
    """The names that this user may read: the user's own, then those that others have shared."""
    return _core.names()


def get(name: str) -> Any:
    """The array of a name or a member, or a dict for a group. Nothing is copied.

    This is a snapshot. In a compiled function it is instead the latest version at each call.
    """
    if name.count("/") > name.startswith("@"):
        return _core.get_member(name)
    members = _core.get_group(name)
    return members.get("", members)


def share(x: Any, *, any_user: bool = False, lifetime: float = 600) -> str:
    """A token that one process of this user, or any user, can claim for the array, with no copy.

    It holds the array until then, or for `lifetime` seconds, even if this process exits.
    """
    return _core.share(asarray(x), any_user, nanoseconds(lifetime, "lifetime"))


def claim(token: str) -> Array:
    """The array that gpuc.share gave the token for. A token can be claimed once."""
    return _core.claim(token)
