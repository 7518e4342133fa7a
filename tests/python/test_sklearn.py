"""scikit-learn's scalers, metrics and estimators with Array API dispatch, against NumPy."""

import subprocess
import sys

import numpy as np
import pytest
from comparing import assert_agree, lines
from python_driver import ROOT, TIMEOUT_S

import gpuc as xp

sklearn = pytest.importorskip("sklearn")
from sklearn import metrics, preprocessing  # noqa: E402
from sklearn.decomposition import PCA  # noqa: E402, F401
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis  # noqa: E402, F401
from sklearn.linear_model import Ridge  # noqa: E402, F401
from sklearn.naive_bayes import GaussianNB  # noqa: E402

RANDOM = np.random.default_rng(4)
LABELS = RANDOM.integers(0, 3, (2, 40))
REALS = {
    "x": RANDOM.uniform(0.1, 2, (40, 5)) + LABELS[0, :, None],
    "y": RANDOM.uniform(0.1, 2, (40, 5)),
    "chances": RANDOM.dirichlet([1, 1, 1], 40),
    "w": RANDOM.uniform(0.5, 2, 40),
}
WHOLES = {"truth": LABELS[0], "guess": LABELS[1], "flag": LABELS[0] % 2}

TRANSFORMERS = """
    Binarizer(threshold=1)
    KernelCenterer()
    MaxAbsScaler()
    MinMaxScaler((-1, 2), clip=True)
    Normalizer("l1")
    Normalizer("l2")
    Normalizer("max")
    PolynomialFeatures()
    StandardScaler()
"""
# The arguments, and the functions of sklearn.metrics or its pairwise module that take them.
METRICS = {
    "truth, guess, sample_weight=w": """accuracy_score balanced_accuracy_score cohen_kappa_score
        confusion_matrix hamming_loss multilabel_confusion_matrix zero_one_loss""",
    "truth, guess, average=None": """f1_score jaccard_score precision_recall_fscore_support
        precision_score recall_score""",
    "truth, guess, beta=2, average='weighted'": "fbeta_score",
    "truth, chances, sample_weight=w": """average_precision_score brier_score_loss d2_brier_score
        d2_log_loss_score log_loss""",
    "flag, chances[:, 0], sample_weight=w": """confusion_matrix_at_thresholds det_curve
        precision_recall_curve roc_curve""",
    "x, y, sample_weight=w, multioutput='raw_values'": """d2_absolute_error_score d2_pinball_score
        explained_variance_score mean_absolute_error mean_absolute_percentage_error
        mean_pinball_loss mean_squared_error mean_squared_log_error median_absolute_error r2_score
        root_mean_squared_error root_mean_squared_log_error""",
    "x[:, 0], y[:, 0]": """d2_tweedie_score max_error mean_gamma_deviance mean_poisson_deviance
        mean_tweedie_deviance median_absolute_error""",
    "x, y": """additive_chi2_kernel chi2_kernel cosine_distances cosine_similarity
        euclidean_distances laplacian_kernel linear_kernel manhattan_distances
        paired_cosine_distances paired_euclidean_distances paired_manhattan_distances
        pairwise_distances pairwise_distances_argmin pairwise_kernels polynomial_kernel rbf_kernel
        sigmoid_kernel""",
    "x, truth": "calinski_harabasz_score",
}


@pytest.fixture(params=[np.float64, np.float32])
def compare(request):
    """Calls a function with gpuc's arrays and dispatch, and with NumPy's and none."""

    def check(function):
        data = {name: values.astype(request.param) for name, values in REALS.items()} | WHOLES
        with sklearn.config_context(array_api_dispatch=True):
            got = function(**{name: xp.asarray(values) for name, values in data.items()})
        assert_agree(got, function(**data), 1e-10 if request.param == np.float64 else 1e-4)

    return check


@pytest.mark.parametrize("text", lines(TRANSFORMERS))
def test_transformers(text, compare):
    def transform(x, y, **others):
        transformer = eval(text, dict(vars(preprocessing))).fit(x[:5] if "Kernel" in text else x)
        result = transformer.transform(y)
        if "Scaler" not in text:
            return result
        gaps = x.copy()
        gaps[::3, 1] = np.nan
        return result, transformer.partial_fit(gaps).scale_, transformer.inverse_transform(result)

    compare(transform)


def test_labels(compare):
    def encode(truth, **others):
        encoder = preprocessing.LabelEncoder().fit(truth * 5)
        return encoder.transform(truth * 5), preprocessing.LabelBinarizer().fit_transform(truth)

    compare(encode)


def test_gaussian_naive_bayes(compare):
    def classify(x, y, truth, guess, w, **others):
        model = GaussianNB().fit(x, truth, w).partial_fit(y[:9], guess[:9])
        answers = model.predict(x), model.predict_proba(x), model.predict_log_proba(x)
        return answers, model.theta_, model.var_, model.score(x, truth)

    compare(classify)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [(name, arguments) for arguments, names in METRICS.items() for name in names.split()],
)
def test_metrics(name, arguments, compare):
    metric = getattr(metrics, name, None) or getattr(metrics.pairwise, name)
    text = f"metric({arguments})"
    if name in ("laplacian_kernel", "manhattan_distances"):  # for NumPy they use SciPy's float64
        text += ".astype(x.dtype)"
    compare(lambda **data: eval(text, {"metric": metric}, data))


@pytest.mark.parametrize(
    "text",
    [
        "preprocessing.RobustScaler().fit_transform(x)",
        "preprocessing.PowerTransformer().fit_transform(x)",
        "preprocessing.QuantileTransformer(n_quantiles=9).fit_transform(x)",
        "metrics.roc_auc_score(flag, w)",
        "metrics.hinge_loss(flag, w - 1)",
        "metrics.matthews_corrcoef(truth, guess)",
        "metrics.silhouette_score(x, truth)",
        "abs(PCA(2, svd_solver='full').fit_transform(x))",
        "Ridge(solver='svd').fit(x, w).predict(y)",
        "LinearDiscriminantAnalysis().fit(x, truth).predict_proba(y)",
    ],
)
def test_what_runs_partly_on_the_host(text, compare):
    compare(lambda **data: eval(text, globals(), data))


def test_example():
    command = [sys.executable, ROOT / "examples/other_libraries.py"]
    assert subprocess.check_output(command, text=True, timeout=TIMEOUT_S).splitlines() == [
        "balanced accuracy: 0.952",
        "mean entropy: 0.0382",
        "t = 16.48, in an array of gpuc",
    ]
