"""The plots of `eval` and `calibrate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from msgspec.structs import astuple
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve

from groundwire.detectors.training.evaluate.doubt import faults_reached
from groundwire.detectors.training.evaluate.metrics import Prediction, word_scores
from groundwire.detectors.training.evaluate.thresholds import Calibrated, Scored


def draw_plots(tasks: Mapping[str, Sequence[Prediction]], unjudged: Sequence[Prediction], path: Path) -> None:
    shares = np.linspace(0, 1, 101).tolist()
    reached = faults_reached(unjudged, shares)
    figure = Figure(figsize=(15 if reached else 10, 4.4), layout="constrained")
    ranking, calibration, *rest = figure.subplots(1, 3 if reached else 2)
    for reach in rest:
        reach.plot(shares, reached)
        reach.set(
            title="A judge's ceiling", xlabel="Share of sentences sent", ylabel="Share of faults reached"
        )
    calibration.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    for task, predictions in tasks.items():
        wrong, scores = word_scores(predictions)
        if wrong.any():
            precision, recall, _ = precision_recall_curve(wrong, scores, drop_intermediate=True)
            (line,) = ranking.plot(recall, precision, label=task.replace("$", r"\$"), linewidth=1.3)
            observed, predicted = calibration_curve(wrong, np.clip(scores, 0, 1), n_bins=8)
            calibration.plot(predicted, observed, marker="o", markersize=3, color=line.get_color())
    ranking.set(title="Precision and recall of words", xlabel="Recall", ylabel="Precision")
    calibration.set(title="Calibration", xlabel="Score", ylabel="Share of words labelled wrong")
    for axes in figure.axes:
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
    if ranking.lines:
        ranking.legend(fontsize="small")
    figure.savefig(path, dpi=110)


def draw_thresholds(faithful: Scored, wrong: Scored, chosen: Calibrated, path: Path) -> None:
    figure = Figure(figsize=(7, 4.4), layout="constrained")
    axes, thresholds = figure.subplots(), np.linspace(0.002, 1, 500)
    for label, scored in (("Wrong answers caught", wrong), ("Faithful answers flagged", faithful)):
        if len(scored.scores):
            share, low, high = np.array([astuple(scored.flagged(own)) for own in thresholds]).T
            axes.plot(thresholds, share, label=label)
            axes.fill_between(thresholds, low, high, alpha=0.2)
    axes.axhline(chosen.budget, color="0.4", linestyle=":", label="The budget")
    axes.axvline(chosen.threshold, color="0.2", linestyle="--", label=f"Threshold {chosen.threshold:g}")
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Threshold", ylabel="Share, with its 95% interval")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    figure.savefig(path, dpi=110)
