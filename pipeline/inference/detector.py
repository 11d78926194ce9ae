"""Running a bundle. Evaluation, mining, `detect` and the edge all come through here."""

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.images import Pixels
from pipeline.core.settings.runtime import DEFAULT_RUNTIME, RuntimeName
from pipeline.inference.bundle import MODEL_FILE, Bundle, Thresholds
from pipeline.inference.frames import MIN_SCORE, find_candidates
from pipeline.inference.nms import apply_thresholds
from pipeline.inference.runtimes import load_network
from pipeline.inference.selftest import BF16_SLACK, passes_self_test


class Detector:
    """A loaded bundle. Several threads may share one."""

    def __init__(self, bundle: Bundle, threads: int = 0, runtime: RuntimeName = DEFAULT_RUNTIME) -> None:
        """`threads` is the number used for one frame; 0 takes every core."""
        self.bundle, self.runtime = bundle, runtime
        self._run = load_network(bundle.folder / MODEL_FILE, runtime, threads)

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
        expected = self.bundle.manifest.self_test
        if self.runtime == "openvino-bf16":
            expected = expected.model_copy(update={"slack": max(expected.slack, BF16_SLACK)})
        if not passes_self_test(self._run, expected):
            raise UserError(f"Model {self.bundle.id[:12]} fails its self-test here. Check the {self.runtime} install.")
