PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint types wheel bench paper

demo: .venv/installed
	$(BIN)/kdps measure demo --model HuggingFaceTB/SmolLM2-135M-Instruct --out runs/demo
	$(BIN)/kdps map runs/demo --projection pca --out runs/demo-map

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

types: .venv/installed-dev
	$(BIN)/python -m scripts.typed_dicts

wheel: .venv/installed-dev
	rm -rf dist
	$(BIN)/python -m build
	PYTHON=$(PYTHON) .ci/try-install $(CURDIR)/dist/*.whl

bench: .venv/installed-bench
	$(if $(PROMPTS),,$(error Give a prompt file: make bench PROMPTS=prompts.txt))
	$(BIN)/python -m benchmarks.compare "$(PROMPTS)" $(ARGS)

paper: .venv/installed
	$(BIN)/python -m studies.paper $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable '.[$*]'
	touch $@
