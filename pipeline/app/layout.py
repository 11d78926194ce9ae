"""The paths that `dvc.yaml` names, relative to a workspace or a checkout of one."""

from pathlib import Path

from pipeline.datasets.repository import DATA_FOLDER

WEIGHTS_FILE = "weights.safetensors"

DATA = Path(DATA_FOLDER)
WARM_START = Path("warm-start")
INCUMBENTS = Path("incumbents")
"""A folder per fleet, with the bundles `champion` and perhaps `earlier`, and `plants.json`."""

BUILD = Path("build")
TRAINED = BUILD / "trained"
EXPORTED = BUILD / "exported"
CANDIDATE = BUILD / "candidate"
REPORTS = Path("reports")

CHECKPOINTS_VARIABLE = "HELMETLOOP_CHECKPOINTS"
"""Names a folder that outlives a retrain's checkout."""
STAGE_PREFIX = "Progress of "
"""Starts the lines of a stage's output that tell its progress."""
