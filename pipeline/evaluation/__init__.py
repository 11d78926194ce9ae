"""Metrics, the threshold sweep, the gate and its report."""
