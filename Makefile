PYTHON ?= python3
BIN := .venv/bin
PAN24_MODEL ?= default
USPPPM_MODEL ?= default
DATA ?= data
DEVICE ?= cuda

.PHONY: demo test lint containers notebook floors gpu reproduce

.venv/.ready: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@

.venv/.dev: .venv/.ready requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

demo: .venv/.ready
	$(BIN)/pan24 -i examples/pan24 --split validation -o demo/pan24
	$(BIN)/evaluate -p demo/pan24 -t examples/pan24 --split validation --html demo/pan24.html
	$(BIN)/pan24 detect examples/essay.md --html demo/essay.html
	$(BIN)/uspppm predict -i examples/uspppm -o demo/uspppm
	$(BIN)/evaluate -p demo/uspppm -t examples/uspppm/test-truth.csv --html demo/uspppm.html

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# It installs and downloads nothing. `DEVICE=cpu` rehearses it on a few documents, and publishes no figure.
gpu: INSTALLED = $(if $(wildcard $(BIN)),$(BIN)/python,$(PYTHON))
gpu: RECORD = --data $(DATA) --device $(DEVICE) --record $(if $(filter cpu,$(DEVICE)),--into runs/rehearsal.json)
gpu:
	$(INSTALLED) -m pytest -m gpu
	$(INSTALLED) -m benchmarks.results rerun agreement-gpu $(RECORD)
	$(INSTALLED) -m benchmarks.results rerun speed-gpu $(RECORD)
	$(INSTALLED) -m benchmarks.results docs

reproduce: .venv/.dev
	$(BIN)/python -m benchmarks.reproduce --data $(DATA)

floors: .venv/.ready
	$(BIN)/python -m rehearsals.floors

containers: .venv/.ready
	$(BIN)/python -m rehearsals.containers --pan24-model $(PAN24_MODEL) --uspppm-model $(USPPPM_MODEL)

notebook: .venv/.ready
	$(BIN)/python -m rehearsals.notebook -m $(USPPPM_MODEL)
