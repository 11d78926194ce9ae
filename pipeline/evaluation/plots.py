"""A sweep's reports, for `dvc metrics`, `dvc plots` and MLflow."""

import csv
import json
from pathlib import Path

from matplotlib.figure import Figure

from pipeline.core.detections import HEAD
from pipeline.evaluation.choice import Choice
from pipeline.evaluation.sweep import CONFIDENCES, IOUS

METRICS_FILE = "metrics.json"
CURVE_FILE = "precision_recall.csv"
CURVE_PICTURE = "precision_recall.png"
HEAT_MAP_PICTURE = "heat_map.png"


def write_sweep_reports(choice: Choice, folder: Path) -> None:
    """Write all four files, however little data there was: DVC expects every output."""
    folder.mkdir(parents=True, exist_ok=True)
    thresholds = choice.thresholds
    metrics = choice.figures | {f"{label}_confidence": value for label, value in thresholds.confidence.items()}
    metrics |= {"iou": thresholds.iou, "diou": int(thresholds.nms == "diou"), "provisional": int(choice.provisional)}
    (folder / METRICS_FILE).write_text(json.dumps(metrics, indent=1) + "\n", encoding="utf-8")
    _write_curves(choice, folder / CURVE_FILE)
    _draw_curves(choice).savefig(folder / CURVE_PICTURE)
    _draw_heat_maps(choice).savefig(folder / HEAT_MAP_PICTURE)


def _write_curves(choice: Choice, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["class", "confidence", "recall", "precision", "false_alarms_per_frame"])
        for label, one in choice.grid.classes.items():
            figures = [
                part[:, choice.column].round(6) for part in (one.recall, one.precision, one.false_alarms_per_frame)
            ]
            writer.writerows([label, *row] for row in zip(CONFIDENCES, *figures, strict=True))


def _draw_curves(choice: Choice) -> Figure:
    figure = Figure(figsize=(6, 4.5), layout="constrained")
    axes = figure.subplots()
    for label, one in choice.grid.classes.items():
        recall, precision, row = one.recall[:, choice.column], one.precision[:, choice.column], choice.rows[label]
        (line,) = axes.plot(recall[recall > 0], precision[recall > 0], label=f"{label}, chosen {CONFIDENCES[row]:.2f}")
        axes.plot(recall[row], precision[row], "o", color=line.get_color())
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02), title=f"{choice.grid.frames} frames")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    return figure


def _draw_heat_maps(choice: Choice) -> Figure:
    grid, thresholds = choice.grid, choice.thresholds
    first = choice.column - choice.column % len(IOUS)
    panels = {
        "AP50": grid.mean("ap50"),
        "mean F1": grid.mean("f1"),
        "head recall": grid.classes[HEAD].recall,
        "false alarms a frame": grid.classes[HEAD].false_alarms_per_frame,
    }
    figure = Figure(figsize=(10, 6), layout="constrained")
    figure.suptitle(choice.reason, fontsize=10, wrap=True)
    for axes, (title, values) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        cells = values[:, first : first + len(IOUS)].T
        figure.colorbar(axes.pcolormesh(CONFIDENCES, IOUS, cells, vmin=0, vmax=min(1, cells.max()) or 1))
        axes.plot(thresholds.confidence[HEAD], thresholds.iou, "o", color="red", markeredgecolor="white")
        axes.set(title=title, xlabel="confidence", ylabel=f"{thresholds.nms} NMS threshold")
    return figure
