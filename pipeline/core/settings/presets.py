"""Named starting points for `params.yaml`. What the file itself says wins."""

from typing import Any


def overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, section by section. A section left empty changes nothing."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(base.get(key), dict) and isinstance(value, dict | None):
            value = overlay(base[key], value or {})
        merged[key] = value
    return merged


FLAGSHIP = "cross-d1"

_ALL_TRAINS = {"frozen_stages": 0, "frozen_depthwise": False}
_YOLOV3 = {
    "model": {"backbone": "darknet", "neck": "yolov3", "activation": "leaky"},
    "train": _ALL_TRAINS | {"learning_rate": 2e-3, "box_loss": "mse", "box_weight": 5.0, "empty_weight": 0.5},
    "preprocessing": {"size": 416},
    "sweep": {"nms": ["plain"]},
}
_YOLOV5 = {
    "model": {"backbone": "csp-darknet", "neck": "yolov5"},
    "train": _ALL_TRAINS | {"learning_rate": 2e-3},
    "preprocessing": {"size": 640},
    "sweep": {"nms": ["plain"]},
}
_TWO_STAGES = {"frozen_half": True, "thawed_rate": 0.1, "backbone_rate": 1.0}

PRESETS: dict[str, dict[str, Any]] = {
    "cross-d1": {"model": {"squeeze_excite": False}},
    "cross-d1-paper": {
        "model": {"stages": 7, "top_level": 7, "wide_mbconv": True, "activation": "mish"},
        "train": {
            "batch": 32,
            "schedule": "plateau",
            "learning_rate": 1e-4,
            "backbone_rate": 1.0,
            "frozen_stages": 0,
            "frozen_depthwise": False,
            "cross_iteration": {"history": 3},
            "ghm": {"exponent": 1.0, "normalise": "bins"},
        },
    },
    "edge-nano": {
        "model": {
            "backbone": "mobilenetv4_conv_small.e2400_r224_in1k",
            "blocks": 4,
            "neck": "light",
            "activation": "relu",
        },
        "train": _ALL_TRAINS | {"backbone_rate": 0.5, "distil": {"enabled": True}},
        "preprocessing": {"size": 640},
    },
    "cbam-yolov5": overlay(
        _YOLOV5,
        {
            "model": {"yolo": {"stem": "6x6", "upsampling": "bilinear", "cbam": "neck"}},
            "train": _TWO_STAGES | {"anchors": "euclidean"},
            "sweep": {"nms": ["diou"]},
        },
    ),
    "attention-yolov3": overlay(
        _YOLOV3,
        {
            "model": {"yolo": {"self_attention": True}},
            "train": _TWO_STAGES | {"anchors": "diou", "box_loss": "giou", "favour_small": True},
        },
    ),
    "yolov3-wh": overlay(
        _YOLOV3,
        {
            "model": {"yolo": {"separable": True, "fine_level": True, "far_fusion": True}},
            "train": {"anchors": "iou"},
            "preprocessing": {"size": 608},
        },
    ),
    "snam-yolov5": overlay(
        _YOLOV5,
        {
            "model": {"activation": "hardswish", "yolo": {"shuffle_ghost": True, "separable": True, "ac_fpn": True}},
            "train": {"anchors": "median", "box_loss": "crd"},
            "sweep": {"nms": ["diou"]},
        },
    ),
    "yolov3": _YOLOV3,
    "yolov5": _YOLOV5,
}


def preset_settings(name: str, phi: int) -> dict[str, Any]:
    """A preset at one of its sizes."""
    preset = PRESETS[name]
    neck = preset.get("model", {}).get("neck", "bifpn")
    if neck == "bifpn":
        return overlay(_compound_scaling(phi), preset)
    # For YOLOv5, 0 to 4 are its sizes n, s, m, l and x. Darknet-53 is as published at 3.
    return overlay({"model": {"width": 16 * (phi + 1), "depth": max(1, phi), "head_depth": 1}}, preset)


def _compound_scaling(phi: int) -> dict[str, Any]:
    """The flagship paper's. D7 is D6 with a larger input."""
    body = min(phi, 6)
    return {
        "model": {
            "backbone": f"tf_efficientnet_b{body}.ns_jft_in1k",
            "width": 8 * round(64 * 1.35**body / 8),
            "depth": 2 + body,
            "head_depth": 3 + body // 3,
        },
        "preprocessing": {"size": 512 + 128 * phi},
    }
