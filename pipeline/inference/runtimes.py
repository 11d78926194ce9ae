"""The libraries that can run a bundle's ONNX file."""

import sys
import threading
from pathlib import Path

from pipeline.core.errors import UserError
from pipeline.core.images import Pixels
from pipeline.core.settings.runtime import RuntimeName
from pipeline.inference.frames import Network, Outputs

CPU = "CPUExecutionProvider"
GPUS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")


def load_network(path: Path, runtime: RuntimeName, threads: int) -> Network:
    """Load an ONNX file. `threads` is the number used for one frame; 0 takes every core."""
    try:
        if runtime == "openvino":
            return _load_openvino(path, threads)
        return _load_onnxruntime(path, threads, gpu=runtime == "onnxruntime")
    except UserError:
        raise
    except Exception as error:  # the runtimes' errors share no base class
        raise UserError(f"{runtime} cannot load {path}: {' '.join(str(error).split())}") from None


def _load_onnxruntime(path: Path, threads: int, *, gpu: bool) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Threads that spin between frames would take cores from decoding and from other models.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    present = [name for name in GPUS if gpu and name in onnxruntime.get_available_providers()]
    session = onnxruntime.InferenceSession(path, options, [*present, CPU])

    def run(image: Pixels) -> Outputs:
        boxes, scores = session.run(["boxes", "scores"], {"image": image[None]})
        return boxes[0], scores[0]

    return run


def _load_openvino(path: Path, threads: int) -> Network:
    # Importing OpenVINO reports to Google Analytics. Without this module it uses a stub that sends nothing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino
    except ImportError:
        raise UserError("OpenVINO is not installed. Run `pip install 'helmetloop[openvino]'`.") from None

    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request, turn = openvino.Core().compile_model(path, "CPU", settings).create_infer_request(), threading.Lock()

    def run(image: Pixels) -> Outputs:
        with turn:
            outputs = request.infer({"image": image[None]})
        return outputs["boxes"][0], outputs["scores"][0]

    return run
