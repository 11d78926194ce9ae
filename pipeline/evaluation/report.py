"""The gate's report: one HTML file that loads nothing else."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from pipeline.core.detections import HEAD, Detections
from pipeline.core.drawing import draw_detections
from pipeline.core.images import Pixels, encode_jpeg, resize
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.evaluation.evidence import Run, examine
from pipeline.evaluation.matching import Flags
from pipeline.evaluation.verdict import Verdict

PICTURES = 4
PICTURE_SIDE = 720


@dataclass(frozen=True)
class Picture:
    """One model on one frame."""

    jpeg: str
    """Base64."""
    found: int
    heads: int
    false_alarms: int


@dataclass(frozen=True)
class Example:
    """A frame on which the models differ."""

    sample: Sample
    before: Picture
    after: Picture


def pick_examples(samples: Sequence[Sample], incumbent: Run, candidate: Run) -> dict[str, list[Example]]:
    """The frames that got most `better` and most `worse`, one a group. A miss counts as two false alarms."""
    sides = [(run, examine(samples, run, HEAD)) for run in (incumbent, candidate)]
    old, new = (2 * np.array([found.sum() for found in one.by_frame]) - one.false_alarms for _, one in sides)

    def example(frame: int) -> Example:
        sample = samples[frame]
        pixels = sample.pixels()
        before, after = (
            _picture(sample, pixels, run.reported[frame], one.by_frame[frame], int(one.false_alarms[frame]))
            for run, one in sides
        )
        return Example(sample, before, after)

    examples = {}
    for title, gain in (("better", new - old), ("worse", old - new)):
        by_group: dict[str, int] = {}
        for frame in np.argsort(-gain, kind="stable")[: np.count_nonzero(gain > 0)].tolist():
            by_group.setdefault(samples[frame].group, frame)
        examples[title] = [example(frame) for frame in list(by_group.values())[:PICTURES]]
    return examples


def render_report(verdict: Verdict, params: Params, examples: dict[str, list[Example]]) -> str:
    """The verdict and its reasons, then the slices, then any pictures."""
    pages = Environment(
        loader=PackageLoader("pipeline.evaluation"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    # All intervals share one axis, wide enough for each of them and each margin.
    ends = [abs(end) for one in verdict.slices for end in (one.low, one.high, one.margin) if end is not None]
    reach = 1.08 * max(ends, default=1)
    return pages.get_template("report.html").render(verdict=verdict, params=params, examples=examples, reach=reach)


def _picture(sample: Sample, pixels: Pixels, reported: Detections, found: Flags, false_alarms: int) -> Picture:
    height, width = pixels.shape[:2]
    scale = PICTURE_SIDE / max(height, width)
    canvas = resize(pixels, max(1, round(width * scale)), max(1, round(height * scale)))
    missed = sample.truth.named(HEAD).boxes[~found]
    canvas = draw_detections(canvas, Detections.of(missed * scale, ["missed"] * len(missed)))
    canvas = draw_detections(canvas, Detections.of(reported.boxes * scale, reported.labels, reported.scores))
    return Picture(base64.b64encode(encode_jpeg(canvas, 80)).decode(), int(found.sum()), len(found), false_alarms)
