"""A tournament's entrants: their settings, their training, and their scores on val."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from pipeline.app.layout import EXPORTED, TRAINED, WEIGHTS_FILE
from pipeline.app.stages import train_in
from pipeline.core.progress import Progress
from pipeline.core.samples import Sample
from pipeline.core.settings.base import check_settings, read_yaml
from pipeline.core.settings.params import Params
from pipeline.core.settings.presets import overlay
from pipeline.core.settings.runtime import RuntimeName
from pipeline.evaluation.evidence import run_bundles
from pipeline.evaluation.metrics import average_precision
from pipeline.inference.bundle import Bundle
from pipeline.training.export import export_bundle
from pipeline.training.standings import Score


@dataclass(frozen=True)
class Entrant:
    """One recipe."""

    name: str
    written: dict[str, Any]
    """Its `params.yaml`."""
    params: Params

    def train(
        self, samples: Sequence[Sample], dataset: str, folder: Path, checkpoints: Path, until: float, progress: Progress
    ) -> Bundle:
        """Go on to a share of the budget, from the `warm-start` in `folder`."""
        params = self.params
        trained = train_in(folder, dataset, samples, params, checkpoints, progress, until)
        assert trained
        bundle = export_bundle(
            folder / TRAINED / WEIGHTS_FILE, params.preprocessing, trained.lineage, folder / EXPORTED
        )
        thresholds = bundle.manifest.thresholds.model_copy(update={"nms": params.sweep.nms[0]})
        return bundle.with_thresholds(thresholds, bundle.folder)


def read_entrants(path: Path) -> dict[str, Entrant]:
    """Each takes all that a `params.yaml` says, but for `model`, which describes the file's own preset."""
    written = read_yaml(path)
    own = check_settings(written, Params, str(path))
    rules, entrants = own.tournament, {}
    budget = {"train": {"minutes": rules.minutes}} if rules.minutes else {}
    for name, changes in ({name: {"preset": name} for name in rules.presets} | rules.variants).items():
        common = {key: value for key, value in written.items() if key != "tournament"}
        if changes.get("preset", own.preset) != own.preset:
            common["model"] = {}
        recipe = overlay(overlay(common, changes), budget)
        entrants[name] = Entrant(name, recipe, check_settings(recipe, Params, f"Tournament entrant {name}"))
    return entrants


def score_bundles(
    bundles: Mapping[str, Bundle], val: Sequence[Sample], runtimes: Collection[RuntimeName], share: float
) -> dict[str, Score]:
    """They are timed as the gate times them: in turns on the same frames, so that a busy machine slows all alike."""
    runs = run_bundles([(bundle, runtime) for bundle in bundles.values() for runtime in runtimes], val)
    scores = {}
    for name, bundle in bundles.items():
        precision = average_precision(val, runs[bundle.id, min(runtimes)].scored, bundle.manifest.classes)
        latency = {runtime: 1000 * median(runs[bundle.id, runtime].seconds) for runtime in runtimes}
        steps = bundle.manifest.lineage.steps
        scores[name] = Score(share=share, steps=steps, ap50=precision.ap50, ap=precision.ap, latency_ms=latency)
    return scores
