# `make demo` and `make test` set up all they need. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/.installed
	@$(BIN)/python -m pipeline.services.install

demo: install
	$(BIN)/helmetloop demo $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --no-compile --constraint constraints.txt --editable '.[dev]'
	@# On all cores, unlike pip. A few libraries hold files for a newer Python, which fail here and do no harm.
	@$(BIN)/python -m compileall -qq -j 0 -x '/tests?/' .venv pipeline flows || true
	touch $@
