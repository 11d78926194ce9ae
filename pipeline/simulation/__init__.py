"""A simulated plant and annotator, for the demo, tests and benchmarks only."""
