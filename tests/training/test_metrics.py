import numpy as np
import pytest
import sklearn.metrics as sk
from hypothesis import given
from hypothesis import strategies as st

from pyg_gnn.training import metrics


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 9)), max_size=40))
def test_binary_metrics_equal_scikit_learns(rows):
    labels, tenths = np.array([(0, 4), (1, 4), *rows]).T
    args = labels, tenths / 10
    assert metrics.auc(*args) == pytest.approx(sk.roc_auc_score(*args))
    assert metrics.average_precision(*args) == pytest.approx(sk.average_precision_score(*args))
    assert metrics.log_loss(*args) == pytest.approx(sk.log_loss(*args))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=40))
def test_f1_equals_scikit_learns(rows):
    args = np.array(rows).T
    expected = {f"{kind}_f1": sk.f1_score(*args, average=kind) for kind in ("micro", "macro")}
    assert metrics.f1_scores(*args) == pytest.approx(expected)


def test_the_interval_covers_the_true_auc_19_times_in_20():
    rng, labels = np.random.default_rng(0), np.arange(500) < 40
    true_auc = 0.8413  # the chance that N(sqrt 2, 1) exceeds N(0, 1)
    bounds = [metrics.auc_interval(labels, rng.normal(labels * 2**0.5)) for _ in range(600)]
    assert np.mean([low < true_auc < high for low, high in bounds]) == pytest.approx(
        0.95, abs=0.025
    )


def test_calibration_error_is_the_gap_to_the_outcome():
    scores = np.repeat([0.1, 0.5], 10)
    assert metrics.calibration_error(np.isin(np.arange(20), [0, 10, 11]), scores) == pytest.approx(
        0.15
    )
