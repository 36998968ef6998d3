import pytest
import torch
from torchmetrics.functional.classification import multiclass_accuracy, multiclass_calibration_error

from dance_lightning import metrics


def picks(*classes):
    return torch.eye(3)[list(classes)]


def test_accuracy_and_calibration_match_torchmetrics_however_the_batches_fall():
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(5, (500,), generator=generator) // 2
    logits = 2 * torch.randn(500, 5, generator=generator) + 2 * torch.eye(5)[labels]
    accuracy, ece = metrics.Accuracy(), metrics.CalibrationError()
    for rows in torch.arange(500).split(37):
        accuracy.update(logits[rows], labels[rows])
        ece.update(logits[rows], labels[rows])
    torch.testing.assert_close(accuracy.compute(), multiclass_accuracy(logits, labels, 5, average="micro"))
    torch.testing.assert_close(ece.compute(), multiclass_calibration_error(logits.softmax(1), labels, 5))


def test_full_confidence_has_a_bin():
    assert metrics.CalibrationError()(1000 * picks(0, 0), torch.tensor([0, 1])) == 0.5


def test_hurt_hit_counts_spoilt_predictions_among_all_samples():
    assert metrics.HurtHit()(picks(0, 0, 1, 1), picks(0, 1, 0, 2), torch.tensor([0, 0, 0, 0])) == 0.25


def test_cache_accuracy_and_retrieval():
    labels = torch.tensor([0, 1, 2, 2])
    assert metrics.CacheAccuracy()(picks(0, 1, 2, 0), labels) == 0.75
    assert metrics.RetrievalAt1()(torch.tensor([0, 0, 0, 0]), labels) == 0.25


def test_mis_caching_counts_among_the_admitted():
    admitted = torch.tensor([True, True, False, False, False])
    assert metrics.MisCachingRate()(admitted, torch.tensor([0, 1, 1, 1, 1]), torch.zeros(5, dtype=torch.long)) == 0.5


def test_drift_compares_cached_prototypes_with_true_class_means():
    drift = metrics.PrototypeDrift(4, 2)
    drift.update(torch.tensor([[1.0, 0], [0, 1]]), torch.tensor([0, 1]), torch.ones(4, 2))
    # Class 0's mean is now at 45 degrees to its prototype; 1 is exact; 2 is not cached; 3 has no true sample.
    drift.update(
        torch.tensor([[0.0, 1], [1, 0]]), torch.tensor([0, 2]), torch.tensor([[3.0, 0], [0, 2], [0, 0], [1, 1]])
    )
    assert drift.compute() == pytest.approx((1 - 0.5**0.5) / 2, abs=1e-6)
