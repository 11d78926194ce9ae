"""From a trained network to a bundle."""

import io
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from pipeline.core.files import hash_bytes
from pipeline.core.images import Pixels
from pipeline.core.settings.training import Preprocessing
from pipeline.inference.bundle import Bundle, Lineage, Manifest, Thresholds
from pipeline.inference.detector import Detector
from pipeline.inference.frames import Outputs
from pipeline.inference.selftest import run_self_test
from pipeline.models.networks import Network
from pipeline.models.weights import open_model

OPSET = 17


class Deployed(nn.Module):
    """The network as it ships. Boxes and scores stay apart: quantised together, the scores would collapse to 0."""

    def __init__(self, model: Network) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        predictions = self.model(images)
        return predictions.boxes, predictions.scores

    @torch.no_grad()
    def run(self, image: Pixels) -> Outputs:
        """The network as `find_candidates` calls it."""
        boxes, scores = self(torch.from_numpy(image[None]).to(self.model.backbone.mean.device))
        return boxes[0].cpu().numpy(), scores[0].cpu().numpy()


def export_bundle(weights: Path, preprocessing: Preprocessing, lineage: Lineage, folder: Path) -> Bundle:
    """Write a bundle with provisional thresholds, and check that ONNX Runtime computes what torch does."""
    model = open_model(weights)
    deployed, buffer = Deployed(model), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is deprecated, but takes seconds where the newer one takes most of a minute.
        torch.onnx.export(
            deployed,
            (torch.zeros(1, 128, 128, 3, dtype=torch.uint8),),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=["boxes", "scores"],
            dynamic_axes={"image": {1: "height", 2: "width"}, "boxes": {1: "locations"}, "scores": {1: "locations"}},
            opset_version=OPSET,
            dynamo=False,
        )
    manifest = Manifest(
        model_sha256=hash_bytes(buffer.getvalue()),
        classes=model.classes,
        preprocessing=preprocessing,
        thresholds=Thresholds(confidence=dict.fromkeys(model.classes, 0.5), provisional=True),
        lineage=lineage,
        self_test=run_self_test(deployed.run),
    )
    bundle = Bundle.create(folder, buffer.getvalue(), manifest)
    Detector(bundle).self_test()
    return bundle
