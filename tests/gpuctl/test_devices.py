"""Whole jobs on every device, against NumPy."""

import numpy as np
from gpuctl_driver import assert_same
from sklearn.datasets import load_digits


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def test_classifies_digits(on_device, device):
    images, labels = load_digits(return_X_y=True)
    weights = 10 * np.linalg.lstsq(images, np.eye(10)[labels], rcond=None)[0]
    for dtype, tolerance in [(np.float64, 1e-12), (np.float32, 1e-4)]:
        x, w = images.astype(dtype), weights.astype(dtype)
        arguments = on_device.save(x=x, w=w)
        on_device.output(
            "run", "softmax(x @ w, axis=-1)", *arguments, "--device", device, "-o", "y.npy"
        )
        scores = np.load(on_device.folder / "y.npy")
        assert scores.dtype == dtype
        np.testing.assert_allclose(scores, softmax(x.astype(float) @ w), rtol=tolerance)
        assert np.mean(scores.argmax(axis=1) == labels) > 0.9


def test_standard_deviation_of_a_literal(on_device):
    result = on_device.json("run", "d = x - mean(x); sqrt(mean(d * d))", "x=[1, 2, 3, 4]")
    np.testing.assert_allclose(result, np.std([1, 2, 3, 4]), rtol=1e-15)


def test_large_arrays_in_both_orders(on_device):
    x = np.random.default_rng(0).integers(-999, 999, (1500, 1100)).astype(np.float32)
    assert_same(on_device.evaluate("2.5 * a + b", a=x, b=np.asfortranarray(x)), 3.5 * x)


def test_several_results_and_views(on_device):
    x = np.arange(12, dtype=np.int32).reshape(3, 4)
    results = on_device.json("run", "x[:, ::-1].T[0], x.max(axis=0), x", *on_device.save(x=x))
    assert results == [[3, 7, 11], [8, 9, 10, 11], x.tolist()]


def test_explain_describes_one_fused_kernel(on_device, device):
    x = np.ones((64, 32), np.float32)
    words = ["explain", "tanh(a * x + b)", "a=2.0", *on_device.save(x=x, b=x[0])]
    plan = on_device.json(*words)
    (step,) = plan["steps"]
    assert (plan["device"], plan["placement"]) == (device, "requested")

    text = on_device.text(*words)
    assert f"{device}, as requested" in text
    assert "8.0 KiB" in text
    assert "Step 1: map" in text
    assert ", ".join(step["ops"]) in text
    assert ("Source of step 1" in text) == (device != "host")
    assert all(line in text for line in step.get("source", "").splitlines())


def test_explain_describes_a_matrix_product(on_device):
    arguments = on_device.save(a=np.ones((300, 200)), b=np.ones((200, 100)))
    assert "(300, 200) @ (200, 100), float64" in on_device.text("explain", "a @ b", *arguments)


def test_status_counts_the_jobs_of_a_device(on_device, device):
    def jobs():
        devices = on_device.json("status")["devices"]
        return next(entry["jobs"] for entry in devices if entry["name"] == device)

    before = jobs()
    on_device.output("explain", "x + 1", "x=[1, 2]")
    assert jobs() == before
    on_device.output("run", "x + 1", "x=[1, 2]")
    assert jobs() == before + 1
