"""Every function of scipy.stats and scipy.special that declares the Array API, against NumPy."""

import re

import numpy as np
import pytest
from comparing import assert_agree, lines, reads
from python_driver import ROOT

import gpuc as xp

special = pytest.importorskip("scipy.special")
stats = pytest.importorskip("scipy.stats")
from scipy._lib._array_api import xp_capabilities_table  # noqa: E402
from scipy.special._support_alternative_backends import _special_funcs  # noqa: E402

RANDOM = np.random.default_rng(3)
DATA = dict(zip("xyz", RANDOM.uniform(0.1, 0.9, (3, 24, 3)), strict=True))
DATA["ties"] = np.round(DATA["x"] * 5)

ONE_SAMPLE = """
    circmean circstd circvar combine_pvalues describe differential_entropy directional_stats
    entropy false_discovery_control gmean gstd gzscore hmean iqr jarque_bera kstat kstatvar kurtosis
    kurtosistest lmoment median_abs_deviation normaltest power_divergence sem sigmaclip skew
    skewtest tmax tmean tmin tsem tstd tvar variation zscore
"""
TWO_SAMPLES = """
    ansari brunnermunzel chatterjeexi cramervonmises_2samp epps_singleton_2samp mannwhitneyu mood
    pearsonr spearmanrho ttest_ind ttest_rel wilcoxon zmap
"""
THREE_SAMPLES = "alexandergovern bartlett f_oneway fligner friedmanchisquare kruskal levene"
OTHERS = """
    stats.bootstrap((x,), stats.gmean, n_resamples=20, rng=1)
    stats.boxcox_llf(0.5, x)
    stats.chisquare(ties + 1)
    stats.cramervonmises(x, special.ndtr)
    stats.ks_1samp(x, special.ndtr)
    stats.mode(ties)
    stats.moment(x, 3)
    stats.monte_carlo_test(x, draws(x), stats.skew, n_resamples=20)
    stats.permutation_test((x, y), lambda a, b, axis: stats.gmean(a / b, axis), **FEW)
    stats.pmean(x, 3, weights=y)
    stats.power(lambda a, axis: stats.skewtest(a, axis).pvalue, draws(x), 24, n_resamples=20)
    stats.quantile(x, y[:2], method="hazen")
    stats.rankdata(ties, axis=0)
    stats.trim_mean(x, 0.2)
    stats.ttest_1samp(x, 0.4).confidence_interval()
    stats.ttest_ind_from_stats(x, y, 10, z, y, 12)
    stats.yeojohnson_llf(0.5, x - 0.5)
    special.digamma(x)
    special.log_softmax(x, 0)
    special.logsumexp(x, 1, y - 0.5, return_sign=True)
    special.multigammaln(x + 2, 3)
    special.softmax(x, 1)
"""
FEW = {"n_resamples": 20, "rng": 1}
CALLS = lines(OTHERS)
for names, samples in ((ONE_SAMPLE, "x"), (TWO_SAMPLES, "x, y"), (THREE_SAMPLES, "x, y, z")):
    CALLS += [f"stats.{name}({samples})" for name in names.split()]
ELEMENTWISE = [function for function in _special_funcs if function.name != "multigammaln"]
EDGES = np.array([0, -0.0, 1e-20, 0.5, 0.5001, 1, -1, 2.5, -30, 80, np.inf, -np.inf, np.nan])


def draws(like):
    source, namespace = np.random.default_rng(1), like.__array_namespace__()
    return lambda size: namespace.asarray(source.random(size), dtype=like.dtype)


def on_the_device():
    """The special functions that the docs say so of."""
    row = re.search(r"\| On the device \|(.*)", (ROOT / "docs/ecosystem.md").read_text())
    return set(re.findall(r"`(\w+)`", row[1]))


def test_no_function_is_left_out():
    declared = {
        name
        for module in (stats, special)
        for name in module.__all__
        if callable(function := getattr(module, name))
        and not xp_capabilities_table.get(function, {"np_only": True})["np_only"]
    }
    tried = {re.match(r"\w+\.(\w+)", call)[1] for call in CALLS}
    assert tried | {function.name for function in ELEMENTWISE} == declared


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("call", CALLS)
def test_functions(call, dtype):
    data = {name: values.astype(dtype) for name, values in DATA.items()}
    got = eval(call, globals() | {name: xp.asarray(values) for name, values in data.items()})
    assert_agree(got, eval(call, globals() | data), 1e-10 if dtype == np.float64 else 2e-3)


@pytest.mark.parametrize("function", ELEMENTWISE, ids=lambda function: function.name)
def test_elementwise_functions(function):
    wholes = function.int_only or [False] * function.n_args
    data = [
        (x * 9).astype(int) if is_whole else x
        for x, is_whole in zip([*DATA.values()], wholes, strict=False)
    ]
    arrays, before = [xp.asarray(x) * 1 for x in data], reads()
    got = getattr(special, function.name)(*arrays)
    counts = 3 if function.name == "rel_entr" else 0  # SciPy's formula selects by masks
    assert reads() - before == (counts if function.name in on_the_device() else len(arrays))
    assert_agree(got, function.func(*data), 1e-12)


@pytest.mark.parametrize("function", [f for f in ELEMENTWISE if hasattr(xp.special, f.name)])
def test_own_special_functions_at_their_edges(function):
    for values in (EDGES, EDGES.astype(np.float32), np.arange(-2, 3)):
        data = (values[:, None], values)[: function.n_args]
        got = getattr(special, function.name)(*map(xp.asarray, data))
        expected = function.func(*data)
        info = np.finfo(expected.dtype)
        ulps = 16 * info.eps, 16 * info.smallest_subnormal
        np.testing.assert_allclose(np.asarray(got), expected, *ulps, strict=True)


def test_complex_arguments_go_to_scipy():
    z = DATA["x"] + 1j * DATA["y"]
    assert_agree(special.erf(xp.asarray(z)), special.erf(z), 0)
