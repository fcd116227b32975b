PYTHON ?= python3
BIN := .venv/bin
PAN24_MODEL ?= demo/pan24-model
USPPPM_MODEL ?= default

.PHONY: demo test lint containers notebook

.venv/.ready: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@

.venv/.dev: .venv/.ready requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

# A toy, from 18 example documents: it shows the path and predicts nothing of use.
demo/pan24-model/README.md: .venv/.ready
	$(BIN)/pan24 train --recipe quick --data examples/pan24 -o demo/pan24-model --set per_level=false --set epochs=3

demo: demo/pan24-model/README.md
	$(BIN)/pan24 -i examples/pan24 --split validation -m demo/pan24-model -o demo/pan24
	$(BIN)/evaluate -p demo/pan24 -t examples/pan24 --split validation --html demo/pan24.html
	$(BIN)/uspppm predict -i examples/uspppm -o demo/uspppm
	$(BIN)/evaluate -p demo/uspppm -t examples/uspppm/test-truth.csv --html demo/uspppm.html

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

containers: .venv/.ready $(if $(filter demo/pan24-model,$(PAN24_MODEL)),demo/pan24-model/README.md)
	$(BIN)/python -m rehearsals.containers --pan24-model $(PAN24_MODEL) --uspppm-model $(USPPPM_MODEL)

notebook: .venv/.ready
	$(BIN)/python -m rehearsals.notebook -m $(USPPPM_MODEL)
