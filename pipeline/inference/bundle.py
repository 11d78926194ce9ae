"""A bundle: a folder with an ONNX file and the manifest that says how to run it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes, hash_file, write_atomically
from pipeline.core.settings.base import Settings, check_settings
from pipeline.core.settings.training import Preprocessing

FORMAT = 1
MODEL_FILE = "model.onnx"
MANIFEST_FILE = "manifest.json"
BUNDLE_FILES = (MODEL_FILE, MANIFEST_FILE)

NmsKind = Literal["plain", "diou"]


class Thresholds(Settings):
    """What turns raw candidates into detections."""

    confidence: dict[str, float] = Field(description="Per class: the lowest score that is kept.")
    iou: float = Field(0.5, description="A box that overlaps a better one of its class by more than this is dropped.")
    nms: NmsKind = "plain"
    provisional: bool = Field(False, description="Val was too small to choose on, so these are defaults.")
    plants: dict[str, dict[str, float]] = Field(default_factory=dict, description="Confidences of a plant's own.")

    def at(self, plant: str | None) -> "Thresholds":
        """The thresholds for one plant's frames. A plant with none of its own gets the common ones."""
        own = self.plants.get(plant or "", {})
        return self.model_copy(update={"confidence": self.confidence | own, "plants": {}})


class Lineage(Settings):
    """What the model was made from."""

    preset: str
    weights: str = Field(description="The hash of its training weights.")
    steps: int = Field(description="Training again with these `steps` and `horizon` replays a timed run.")
    horizon: int | None = None
    dataset: str | None = Field(None, description="The dataset version; none when trained outside a workspace.")
    warm_start: str | None = Field(None, description="The hash of the weights it started from.")


class SelfTest(Settings):
    """What the training framework computed for a fixed pattern, at evenly spaced outputs."""

    boxes: list[list[float]]
    scores: list[list[float]]


class Manifest(Settings):
    """It holds the ONNX file's hash, so its own hash names the whole bundle."""

    format: int = FORMAT
    model_sha256: str
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    thresholds: Thresholds
    lineage: Lineage
    self_test: SelfTest


@dataclass(frozen=True)
class Bundle:
    """A checked bundle on disk."""

    folder: Path
    id: str
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read the manifest and check the ONNX file against it."""
        try:
            content = (folder / MANIFEST_FILE).read_bytes()
            fields, actual = json.loads(content), hash_file(folder / MODEL_FILE)
            version = int(fields["format"])
        except (OSError, ValueError, KeyError, TypeError):
            raise UserError(f"{folder} is not a bundle: a folder with {MANIFEST_FILE} and {MODEL_FILE}.") from None
        if version > FORMAT:
            raise UserError(f"{folder} has bundle format {version}; upgrade helmetloop to open it.")
        manifest = check_settings(fields, Manifest, str(folder / MANIFEST_FILE))
        if actual != manifest.model_sha256:
            raise UserError(f"{folder / MODEL_FILE} does not match its manifest. Copy the bundle again.")
        return cls(folder, hash_bytes(content), manifest)

    @classmethod
    def save(cls, folder: Path, files: Mapping[str, bytes]) -> Self:
        """Write `BUNDLE_FILES` byte for byte. The manifest goes last: a new folder that has one is complete."""
        for name in BUNDLE_FILES:
            write_atomically(folder / name, files[name])
        return cls.open(folder)

    @classmethod
    def create(cls, folder: Path, network: bytes, manifest: Manifest) -> Self:
        """Write a new bundle."""
        return cls.save(folder, {MODEL_FILE: network, MANIFEST_FILE: manifest.model_dump_json(indent=1).encode()})

    def with_thresholds(self, thresholds: Thresholds, folder: Path) -> "Bundle":
        """Write the same network with other thresholds, which makes it another bundle."""
        manifest = self.manifest.model_copy(update={"thresholds": thresholds})
        return Bundle.create(folder, (self.folder / MODEL_FILE).read_bytes(), manifest)
