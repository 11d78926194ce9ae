"""The paths that `dvc.yaml` names, relative to a workspace or a checkout of one."""

from pathlib import Path

from pipeline.datasets.repository import DATA_FOLDER

WEIGHTS_FILE = "weights.safetensors"

DATA = Path(DATA_FOLDER)
WARM_START = Path("warm-start")
TEACHER = WARM_START / "teacher.safetensors"
UNLABELLED = WARM_START / "unlabelled.json"
"""Like `TEACHER`, it is there only where the settings distil."""
INCUMBENTS = Path("incumbents")
"""A folder per fleet, with the bundles `champion` and perhaps `earlier`, and `plants.json`."""

RUNTIMES = Path("runtimes.json")
"""`runtimes` of `site.yaml`."""
MATCHER = Path("matcher")
"""Holds the cascade's matcher, once one is trained."""

BUILD = Path("build")
TRAINED = BUILD / "trained"
EXPORTED = BUILD / "exported"
CANDIDATE = BUILD / "candidate"
INT8 = BUILD / "int8"
"""A folder per runtime, with the reports `sweep` and, if INT8 pays there, `bundle`."""
INT8_TRIALS = INT8 / "trials.json"
REPORTS = Path("reports")

CHECKPOINTS_VARIABLE = "HELMETLOOP_CHECKPOINTS"
"""Names a folder that outlives a retrain's checkout."""
STAGE_PREFIX = "Progress of "
"""Starts the lines of a stage's output that tell its progress."""
