"""`python -m pipeline` is `helmetloop`."""

from pipeline.cli.main import main

main()
