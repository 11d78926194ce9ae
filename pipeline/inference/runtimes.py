"""The libraries that can run a bundle's ONNX file."""

import os
import sys
import threading
from functools import cache
from pathlib import Path

from pipeline.core.errors import UserError
from pipeline.core.images import Pixels
from pipeline.core.settings.runtime import RuntimeName
from pipeline.inference.frames import Network, Outputs

CPU = "CPUExecutionProvider"
GPUS: dict[str, dict[str, str]] = {
    # By default CUDA times every algorithm anew for each input shape, and rounds to 19 bits.
    "CUDAExecutionProvider": {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"},
    "MIGraphXExecutionProvider": {},
    "ROCMExecutionProvider": {},
}


def count_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def load_network(path: Path, runtime: RuntimeName, threads: int) -> Network:
    """Load an ONNX file. `threads` is the number used for one frame; 0 takes every core."""
    try:
        if runtime in ("openvino", "openvino-bf16"):
            return _load_openvino(path, threads, bf16=runtime == "openvino-bf16")
        return _load_onnxruntime(path, threads, gpu=runtime == "onnxruntime")
    except UserError:
        raise
    except Exception as error:  # the runtimes' errors share no base class
        raise UserError(f"{runtime} cannot load {path}: {' '.join(str(error).split())}") from None


def _load_onnxruntime(path: Path, threads: int, *, gpu: bool) -> Network:
    import onnxruntime

    _share_working_memory()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Planned buffers are held for the whole frame. Freeing each at once takes less memory, and keeps it in the cache.
    options.enable_mem_pattern = options.enable_mem_reuse = False
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    # Threads that spin between frames would take cores from decoding and from other models.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    present = [(name, own) for name, own in GPUS.items() if gpu and name in onnxruntime.get_available_providers()]
    session = onnxruntime.InferenceSession(path, options, [*present, CPU])

    def run(image: Pixels) -> Outputs:
        boxes, scores = session.run(["boxes", "scores"], {"image": image[None]})
        return boxes[0], scores[0]

    return run


@cache
def _share_working_memory() -> None:
    """One arena for all models, so that a rollout's second model needs little more than its weights."""
    import onnxruntime as ort

    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    # In one large region freed neighbours join up. Only the pages that are touched count.
    arena = ort.OrtArenaCfg({"initial_chunk_size_bytes": 2**28, "max_dead_bytes_per_chunk": 4096})
    ort.create_and_register_allocator(memory, arena)


def _load_openvino(path: Path, threads: int, *, bf16: bool) -> Network:
    # Importing OpenVINO reports to Google Analytics. Without this module it uses a stub that sends nothing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino
    except ImportError:
        raise UserError("OpenVINO is not installed. Run `pip install openvino`.") from None

    core = openvino.Core()
    if bf16 and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        # OpenVINO would compute in 32 bits instead, so the gate and the devices could run different arithmetic.
        raise UserError("This processor has no bfloat16. Use the runtime `openvino`.")
    streams = max(1, count_cores() // threads) if threads else 1  # frames that may be in flight at once
    settings = {
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": streams * threads,
        "INFERENCE_PRECISION_HINT": "bf16" if bf16 else "f32",  # its default depends on the processor
        "ENABLE_CPU_PINNING": False,
    }
    model, own = core.compile_model(path, "CPU", settings), threading.local()

    def run(image: Pixels) -> Outputs:
        if not hasattr(own, "request"):
            own.request = model.create_infer_request()
        outputs = own.request.infer({"image": image[None]})
        return outputs["boxes"][0], outputs["scores"][0]

    return run
