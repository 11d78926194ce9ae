"""Where the model that ships in the package lies."""

from pathlib import Path

_FOLDER = Path(__file__).parents[1] / "starter"
STARTER_BUNDLE = _FOLDER / "bundle"
STARTER_WEIGHTS = _FOLDER / "weights.safetensors"
