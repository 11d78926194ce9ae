"""The command line: thin commands with lazy imports."""
