"""The part of `site.yaml` that says how a fleet's devices run their model."""

from typing import Literal

from pydantic import Field

from pipeline.core.settings.base import Settings

RuntimeName = Literal["onnxruntime", "onnxruntime-cpu", "openvino", "openvino-bf16"]
DEFAULT_RUNTIME: RuntimeName = "onnxruntime"


class FleetRuntime(Settings):
    """The gate judges a fleet's candidate in the runtime that its devices use."""

    runtime: RuntimeName = Field(DEFAULT_RUNTIME, description="`onnxruntime` takes a GPU if it has one.")
    frames_per_second: float | None = Field(None, gt=0, description="The slowest that a model may run.")
    int8: bool = Field(False, description="Offer the fleet an INT8 bundle, if that is faster and as accurate.")

    @property
    def latency_ms(self) -> float | None:
        """The frame-rate budget as the time that one frame may take."""
        return 1000 / self.frames_per_second if self.frames_per_second else None
