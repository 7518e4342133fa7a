"""Comparing what gpuc's arrays give with what NumPy's give."""

import numpy as np
from python_driver import copies, own_status


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def reads():
    """How many results this process's daemon has handed over."""
    return copies(own_status())[-1]


def leaves(tree):
    """The arrays and numbers in nested sequences and in SciPy's results."""
    if type(tree).__module__.startswith("scipy") and not isinstance(tree, tuple):
        tree = [value for name, value in vars(tree).items() if not name.startswith("_")]
    is_branch = isinstance(tree, list | tuple)
    return [leaf for item in tree for leaf in leaves(item)] if is_branch else [tree]


def assert_agree(got, expected, tolerance):
    """Where NumPy gives an array, gpuc must give one of its own, of the same dtype and shape."""
    import gpuc

    for ours, theirs in zip(leaves(got), leaves(expected), strict=True):
        is_array = isinstance(theirs, np.ndarray)
        assert isinstance(ours, gpuc.Array) or not is_array
        np.testing.assert_allclose(np.asarray(ours), theirs, tolerance, tolerance, strict=is_array)
