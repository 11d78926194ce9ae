"""What `mlflow.pyfunc.load_model` runs. Registered versions name this module, so it keeps its name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.errors import UserError
from pipeline.inference.bundle import Bundle
from pipeline.inference.detector import Detector

HASH_FILE = "bundle.sha256"


@dataclass(frozen=True)
class BundleModel:
    """A bundle, run by the same code as on a device."""

    detector: Detector

    def predict(self, model_input: ArrayLike) -> list[list[dict[str, Any]]]:
        """Take RGB images, (N, height, width, 3) or a single one, and give each one's `label`, `score` and `box`."""
        images = np.asarray(model_input)
        if images.ndim not in (3, 4) or images.shape[-1] != 3 or images.dtype.kind not in "iu":
            raise UserError("Give RGB images as integers from 0 to 255, shaped (N, height, width, 3).")
        batch = images.astype(np.uint8).reshape(-1, *images.shape[-3:])
        return [self.detector.detect(image).to_rows() for image in batch]


def _load_pyfunc(data_path: str) -> BundleModel:
    bundle = Bundle.open(Path(data_path))
    if bundle.id != (bundle.folder.parent / HASH_FILE).read_text():
        raise UserError("This version's files were changed in MLflow. The workspace still has the original bundle.")
    return BundleModel(Detector(bundle))
