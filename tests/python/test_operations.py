"""Each call of the sweep against NumPy, on lines long enough for the host's fast paths."""

import ast
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuc as xp
from gpuc._table import ROWS

sys.path.append(str(Path(__file__).parents[2] / "bench"))

import arrays
from clients import Python
from operations import CALLS, DRAWS, operations
from samples import Problem, draw_inputs

PROGRAMS = operations((7, 1116))

# Views, which the sweep copies in a few forms; answers about shapes and types; and constants.
WITHOUT_WORK = """
    array asarray broadcast_arrays broadcast_shapes can_cast diagonal empty empty_like expand_dims
    flatten full_like in_bounds isdtype matrix_transpose moveaxis ones_like positive ravel
    result_type squeeze swapaxes transpose unstack zeros zeros_like
"""
PARTS_OF_OTHERS = "order_key philox_high philox_low"


def test_the_sweep_has_every_function():
    trees = (ast.parse(call) for _, calls in (*CALLS, *DRAWS) for call in calls)
    called = {each.id for tree in trees for each in ast.walk(tree) if isinstance(each, ast.Name)}
    own = {name for name, row in ROWS.items() if not row.summary.startswith("NumPy's")}
    assert own - called == {*WITHOUT_WORK.split(), *PARTS_OF_OTHERS.split()}


@pytest.mark.parametrize("name", dict.fromkeys(each.name for each in PROGRAMS))
def test_it_agrees_with_numpy(name):
    for program in (each for each in PROGRAMS if each.name == name):
        problem = Problem(program, draw_inputs(program))
        function = Python().compile(program.text, list(program.inputs))
        result = function(*(xp.asarray(arrays.mapped(each)) for each in problem.inputs.values()))
        try:
            problem.check(np.asarray(result))
        except arrays.WrongResultError as error:
            pytest.fail(f"{program.text} of {program.label}: {error}")
