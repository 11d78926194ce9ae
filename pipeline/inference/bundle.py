"""A bundle: a folder with an ONNX file and the manifest that says how to run it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Literal, Self

from pydantic import Field

from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes, hash_file, write_atomically
from pipeline.core.settings.base import Settings, check_settings
from pipeline.core.settings.training import Preprocessing

FORMAT = 1
MODEL_FILE = "model.onnx"
MANIFEST_FILE = "manifest.json"
MATCHER_FILE: Final = "matcher.onnx"

NmsKind = Literal["plain", "diou"]
Extra = Literal["matcher.onnx"]


class Thresholds(Settings):
    """What turns raw candidates into detections."""

    confidence: dict[str, float] = Field(description="Per class: the lowest score that is kept.")
    iou: float = Field(0.5, description="A box that overlaps a better one of its class by more than this is dropped.")
    nms: NmsKind = "plain"
    provisional: bool = Field(False, description="Val was too small to choose on, so these are defaults.")
    plants: dict[str, dict[str, float]] = Field(default_factory=dict, description="Confidences of a plant's own.")
    sure: dict[str, float] = Field(default_factory=dict, description="Per class: from here the cascade trusts a view.")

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
    teacher: str | None = Field(None, description="The hash of the weights that it was distilled from.")
    int8_of: str | None = Field(None, description="The id of the bundle that this one was quantised from.")


class SelfTest(Settings):
    """What the training framework computed for a fixed pattern, at evenly spaced outputs."""

    boxes: list[list[float]]
    scores: list[list[float]]
    slack: float = Field(1, ge=1, description="Widens the tolerance, for a network that rounds to integers.")


class Manifest(Settings):
    """It holds every other file's hash, so its own hash names the whole bundle."""

    format: int = FORMAT
    model_sha256: str
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    thresholds: Thresholds
    lineage: Lineage
    self_test: SelfTest
    extras: dict[Extra, str] = Field(default_factory=dict, description="The hash of each optional file.")

    @property
    def files(self) -> dict[str, str]:
        """The hash of each file besides the manifest, by name."""
        return {MODEL_FILE: self.model_sha256} | {str(name): digest for name, digest in self.extras.items()}


@dataclass(frozen=True)
class Bundle:
    """A checked bundle on disk."""

    folder: Path
    id: str
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read the manifest and check the other files against it."""
        try:
            content = (folder / MANIFEST_FILE).read_bytes()
            fields = json.loads(content)
            version = int(fields["format"])
        except (OSError, ValueError, KeyError, TypeError):
            raise UserError(f"{folder} is not a bundle: a folder with {MANIFEST_FILE} and {MODEL_FILE}.") from None
        if version > FORMAT:
            raise UserError(f"{folder} has bundle format {version}; upgrade helmetloop to open it.")
        manifest = check_settings(fields, Manifest, str(folder / MANIFEST_FILE))
        for name, digest in manifest.files.items():
            if not (folder / name).is_file() or hash_file(folder / name) != digest:
                raise UserError(f"{folder / name} is missing or does not match its manifest. Copy the bundle again.")
        return cls(folder, hash_bytes(content), manifest)

    @classmethod
    def save(cls, folder: Path, files: Mapping[str, bytes]) -> Self:
        """Write a bundle's files byte for byte. The manifest goes last: a new folder that has one is complete."""
        for name in [*(files.keys() - {MANIFEST_FILE}), MANIFEST_FILE]:
            write_atomically(folder / name, files[name])
        return cls.open(folder)

    @classmethod
    def create(cls, folder: Path, network: bytes, manifest: Manifest) -> Self:
        """Write a new bundle."""
        return cls.save(folder, {MODEL_FILE: network, MANIFEST_FILE: _dump(manifest)})

    def read_files(self) -> dict[str, bytes]:
        """What `save` takes."""
        return {name: (self.folder / name).read_bytes() for name in (*self.manifest.files, MANIFEST_FILE)}

    def derive(self, folder: Path, files: Mapping[str, bytes], **fields: object) -> "Bundle":
        """Write another bundle: this one with some files, and some fields of its manifest, replaced."""
        manifest = self.manifest.model_copy(update=fields)
        return Bundle.save(folder, {**self.read_files(), **files, MANIFEST_FILE: _dump(manifest)})

    def with_thresholds(self, thresholds: Thresholds, folder: Path) -> "Bundle":
        """Write the same network with other thresholds."""
        return self.derive(folder, {}, thresholds=thresholds)

    def with_extra(self, name: Extra, content: bytes, folder: Path) -> "Bundle":
        """Write the same network with an optional file beside it."""
        return self.derive(folder, {name: content}, extras=self.manifest.extras | {name: hash_bytes(content)})


def _dump(manifest: Manifest) -> bytes:
    return manifest.model_dump_json(indent=1).encode()
