PYTHON ?= python3
VENV ?= .venv
WHEELS ?= .wheels
BIN := $(VENV)/bin
# The releases that tests and benchmarks compare with, each installed in a folder named after its series.
TRITON := 3.4.0 3.5.1 3.6.0 3.7.1 3.8.0 3.9.0
# What intercepted programs import. Only torch's CPU build will do: the others take several GB.
TORCH := torch==2.13.0+cpu
LIGER := liger-kernel==0.8.7

.PHONY: lab test lint wheels benchmarks

lab: $(VENV)/.installed
	$(BIN)/workbench lab

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n auto --dist worksteal $(TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: $(VENV)/.installed-dev wheels $(WHEELS)/.installed-triton-viz
	$(BIN)/python -m benchmarks $(TOPICS)

wheels: $(TRITON:%=$(WHEELS)/.installed-%) $(WHEELS)/.installed-torch

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("workbench needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

$(WHEELS)/.installed-torch: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --upgrade --target $(WHEELS)/torch $(TORCH)
	$(BIN)/python -m pip install --quiet --upgrade --target $(WHEELS)/torch --no-deps $(LIGER)
	touch $@

# A peer. It asks for any Triton, so its other needs are named here.
$(WHEELS)/.installed-triton-viz: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --upgrade --target $(WHEELS)/triton-viz --no-deps triton-viz==3.0
	$(BIN)/python -m pip install --quiet --target $(WHEELS)/triton-viz anytree cairocffi flask flask_cloudflared pyarrow tqdm z3-solver
	touch $@

$(WHEELS)/.installed-%: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --upgrade --target $(WHEELS)/$(basename $*) triton==$* setuptools
	touch $@
