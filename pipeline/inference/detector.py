"""Running a bundle. Evaluation, mining, `detect` and the edge all come through here."""

import onnxruntime

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.images import Pixels
from pipeline.inference.bundle import MODEL_FILE, Bundle, Thresholds
from pipeline.inference.frames import MIN_SCORE, Outputs, find_candidates
from pipeline.inference.nms import apply_thresholds
from pipeline.inference.selftest import passes_self_test


class Detector:
    """A loaded bundle. Several threads may share one."""

    def __init__(self, bundle: Bundle, threads: int = 0) -> None:
        """`threads` is the number used for one frame; 0 takes every core."""
        self.bundle = bundle
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Threads that spin between frames would take cores from decoding and from other models.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(bundle.folder / MODEL_FILE, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise UserError(f"ONNX Runtime cannot load {bundle.folder / MODEL_FILE}: {error}") from None

    def detect(self, pixels: Pixels, thresholds: Thresholds | None = None) -> Detections:
        """Detections, best first, by default at the bundle's own thresholds."""
        thresholds = thresholds or self.bundle.manifest.thresholds
        return apply_thresholds(self.candidates(pixels, min(thresholds.confidence.values())), thresholds)

    def candidates(self, pixels: Pixels, floor: float = MIN_SCORE) -> Detections:
        """Boxes before thresholds and NMS. `apply_thresholds` on them gives what `detect` does."""
        manifest = self.bundle.manifest
        return find_candidates(self._run, pixels, manifest.classes, manifest.preprocessing, floor)

    def self_test(self) -> None:
        """Raise `UserError` unless this machine computes what the training framework did."""
        if not passes_self_test(self._run, self.bundle.manifest.self_test):
            raise UserError(f"Model {self.bundle.id[:12]} fails its self-test here. Check the ONNX Runtime install.")

    def _run(self, image: Pixels) -> Outputs:
        boxes, scores = self._session.run(["boxes", "scores"], {"image": image[None]})
        return boxes[0], scores[0]
