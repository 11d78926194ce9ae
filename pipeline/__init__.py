"""helmetloop keeps a safety-helmet detector accurate on power-plant cameras."""

from pipeline.core.telemetry import switch_off_telemetry

switch_off_telemetry()
