"""Named starting points for `params.yaml`. What the file itself says wins."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "cross-d1": {},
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
}


def scaled(phi: int) -> dict[str, Any]:
    """The paper's compound scaling. D7 is D6 with a larger input."""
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


def overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, section by section. A section left empty changes nothing."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(base.get(key), dict) and isinstance(value, dict | None):
            value = overlay(base[key], value or {})
        merged[key] = value
    return merged
