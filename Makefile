PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(if $(UV),$(UV) pip install --python .venv,$(BIN)/pip install) --constraint constraints.txt
# With more threads, two test processes would fight over the cores.
CHECKING := OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1
PYTEST := $(CHECKING) $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test pytest slow-test lint wheel reference bench gpu-check paper

demo: .venv/installed
	$(BIN)/kdps demo

test: lint pytest

pytest: .venv/installed-dev
	$(PYTEST) -m "not slow"

slow-test: .venv/installed-dev
	$(PYTEST) -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/installed-dev
	rm -rf dist
	$(if $(UV),$(UV) build --quiet,$(BIN)/python -m build)
	$(CHECKING) PYTHON=$(PYTHON) .ci/try-install $(CURDIR)/dist/*.whl

reference: .venv/installed-dev
	$(BIN)/python tests/reference.py

bench: .venv/installed-bench
	$(if $(PROMPTS),,$(error Give a prompt file: make bench PROMPTS=prompts.txt))
	$(BIN)/python -m benchmarks.compare "$(PROMPTS)" $(ARGS)

# It installs nothing, since a machine with a GPU has its own torch, and often no network.
gpu-check: RUN = PYTHONPATH=src $(firstword $(wildcard $(BIN)/python) $(PYTHON))
gpu-check:
	$(RUN) -c "import sys, torch; torch.accelerator.is_available() or sys.exit('This torch sees no GPU.')"
	$(RUN) -m pytest tests/models/local/test_accelerators.py tests/models/local/test_every_device.py \
		tests/models/checkpoints/test_narrow.py -k "not pretended"
	$(RUN) -m benchmarks.throughput $(ARGS)

paper: .venv/installed-paper
	$(BIN)/python -m studies.paper $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	touch $@
