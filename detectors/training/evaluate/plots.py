"""Precision-recall and calibration plots, by word."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve

from groundwire.detectors.training.evaluate.metrics import Prediction, word_scores


def draw_plots(tasks: Mapping[str, Sequence[Prediction]], path: Path) -> None:
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    ranking, calibration = figure.subplots(1, 2)
    calibration.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    for task, predictions in tasks.items():
        wrong, scores = word_scores(predictions)
        if wrong.any():
            precision, recall, _ = precision_recall_curve(wrong, scores, drop_intermediate=True)
            (line,) = ranking.plot(recall, precision, label=task, linewidth=1.3)
            observed, predicted = calibration_curve(wrong, np.clip(scores, 0, 1), n_bins=8)
            calibration.plot(predicted, observed, marker="o", markersize=3, color=line.get_color())
    ranking.set(title="Precision and recall of words", xlabel="Recall", ylabel="Precision")
    calibration.set(title="Calibration", xlabel="Score", ylabel="Share of words labelled wrong")
    for axes in (ranking, calibration):
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
    ranking.legend(fontsize="small")
    figure.savefig(path, dpi=110)
