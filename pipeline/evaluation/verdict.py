"""What the gate decided, and about exactly which models, frames and settings."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field

from pipeline.core.errors import UserError
from pipeline.core.files import canonical_json, hash_bytes

FORMAT = 1
VERDICT_FILE = "verdict.json"
REPORT_FILE = "report.html"

Outcome = Literal["pass", "fail", "inconclusive"]
SliceKind = Literal["overall", "plant", "source", "light", "size", "class", "earlier"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Figures(_Record):
    """One model at its shipped thresholds. A figure is null where the test frames cannot give it."""

    ap50: float | None = Field(None, description="Over all scores, after the model's own NMS.")
    head_recall: float | None = None
    false_alarms_per_frame: float | None = None
    latency_ms: float | None = None
    detections_per_frame: float | None = Field(None, description="Boxes of any class on an ordinary frame: no drill.")
    alarms_per_frame: float | None = Field(None, description="Of those, the `head` boxes, right or wrong.")


class Slice(_Record):
    """`head` recall on a part of the test set or, where `kind` is `class`, another class's recall on all of it."""

    kind: SliceKind
    """`earlier` is the whole test set again, with the best earlier champion as `before`."""
    name: str
    heads: int
    groups: int = Field(description="Groups that hold a bare head.")
    before: float | None = None
    after: float | None = None
    low: float | None = Field(None, description="The one-sided lower bound of the change; null under two groups.")
    high: float | None = None
    margin: float | None = Field(None, description="The loss that a pass must rule out here, if any.")
    state: Literal["proven", "unproven", "worse", "watched"]
    better: bool = Field(False, description="The gain is significant.")
    heads_needed: int | None = Field(None, description="Roughly how many more would prove an unproven slice.")


class Verdict(_Record):
    """It holds no clock time: the same bindings give the same `id`."""

    format: int = FORMAT
    verdict: Outcome
    reasons: list[str]
    fleet: str
    candidate: str = Field(description="A bundle's id.")
    incumbent: str = Field(description="A bundle's id.")
    earlier: str | None = Field(None, description="The best earlier champion's id, if it was compared too.")
    test_set: str = Field(description="The hash of the test frames, their labels, groups and weights.")
    settings: str = Field(description="The hash of the classes, budgets, gate settings and runtime.")
    runtime: str | None = Field(None, description="What ran the bundles; null for result files.")
    before: Figures = Figures()
    after: Figures = Figures()
    frames: int = 0
    slices: list[Slice] = Field(default_factory=list)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def id(self) -> str:
        """The hash of what the verdict binds."""
        bindings = [self.fleet, self.candidate, self.incumbent, self.earlier, self.test_set, self.settings]
        return hash_bytes(canonical_json(bindings))

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The verdict that `gate_bundles` wrote into a folder."""
        path = folder / VERDICT_FILE
        try:
            verdict = cls.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            raise UserError(f"{path} is missing or is not a verdict; run the gate again.") from None
        if verdict.format > FORMAT:
            raise UserError(f"{path} has verdict format {verdict.format}; upgrade helmetloop to open it.")
        return verdict
