"""Computes classification metrics from scores and true classes. An undefined metric is NaN."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pds_fast.utils.typing import Array, Floats

MAX_CONFUSION_CLASSES = 4096


@dataclass(frozen=True)
class Metrics:
    confusion: Array
    """The confusion matrix, with a row for each true class and a column for each predicted one."""
    per_class: dict[str, Floats]
    """Precision, recall, F1 and one-vs-rest AUC, each of shape (n_classes,)."""
    log_loss: float

    @classmethod
    def from_scores(cls, y_true: Array, scores: Floats, logistic: bool) -> Self:
        """Compute the metrics of a model's scores.

        Parameters
        ----------
        y_true : ndarray of shape (n_rows,)
            The class indices.
        scores : ndarray of shape (n_rows,) or (n_rows, n_classes)
            The result of `decision_function`. It may be overwritten.
        logistic : bool
            Whether the scores are logits. If they are not, the log loss is NaN.
        """
        n_classes = 2 if scores.ndim == 1 else scores.shape[1]
        if n_classes > MAX_CONFUSION_CLASSES:
            raise ValueError(
                f"a confusion matrix allows {MAX_CONFUSION_CLASSES} classes, not {n_classes}"
            )
        y_pred: Array
        if n_classes == 2:
            y_pred, auc = scores > 0, [_compute_auc(scores, y_true == 1)] * 2
            losses = np.logaddexp(0, np.where(y_true, -scores, scores))
        else:
            y_pred = scores.argmax(axis=1)
            if logistic:
                scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
            auc = [_compute_auc(scores[:, k], y_true == k) for k in range(n_classes)]
            losses = -scores[np.arange(len(y_true)), y_true]
        counts = np.bincount(y_true * n_classes + y_pred, minlength=n_classes**2)
        confusion = counts.reshape(n_classes, n_classes)
        n_correct, n_predicted, support = confusion.diagonal(), confusion.sum(0), confusion.sum(1)
        with np.errstate(invalid="ignore"):
            per_class = {
                # A class that occurs but is never predicted has precision 0.
                "precision": n_correct / np.maximum(n_predicted, support > 0),
                "recall": n_correct / support,
                "f1": 2 * n_correct / (n_predicted + support),
                "auc": np.array(auc),
            }
        return cls(confusion, per_class, float(losses.mean()) if logistic else np.nan)

    def compute_overall(self) -> dict[str, float]:
        """Return each metric as one number.

        A per-class metric is that of the second of two classes, or else its macro average over the
        classes for which it is defined.
        """
        metrics = {"accuracy": float(self.confusion.trace() / self.confusion.sum())}
        for name, values in self.per_class.items():
            defined = values[1:] if len(values) == 2 else values[~np.isnan(values)]
            metrics[name] = float(defined.mean()) if len(defined) else np.nan
        return metrics | {"log_loss": self.log_loss}


def _compute_auc(scores: Floats, is_positive: Array) -> float:
    """Return the ROC AUC as the Mann-Whitney statistic P(s+ > s-) + P(s+ = s-) / 2."""
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    if not len(positives) or not len(negatives):
        return np.nan
    ranks = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(ranks.mean() / (2 * len(negatives)))
