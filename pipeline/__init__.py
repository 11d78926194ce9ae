"""helmetloop keeps a safety-helmet detector accurate on power-plant cameras."""

import os

from pipeline.core.telemetry import switch_off_telemetry

switch_off_telemetry()
# torch reads this on import. With the default, its threads spin while they wait for each other, and training
# crawls as soon as another process wants a core.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")
