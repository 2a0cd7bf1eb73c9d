# Needs only Python 3.11-3.13 and make. Choose the Python with: make test PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench docs

demo: .venv/installed
	$(BIN)/terrarium run survival --policy trained --seed 1 -o demo.replay --force
	@if $(BIN)/python -c "from terrarium.replays.viewer.graphics import has_display; exit(not has_display())"; \
	then $(BIN)/terrarium view demo.replay; \
	else echo "There is no display here. On a desktop, open the replay with: $(BIN)/terrarium view demo.replay"; fi

test: .venv/installed-dev
	@sh .ci/graphics-libraries
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 $(ARGS)

# mypy and import-linter see the folders as one package only once it is installed.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(PIP) --no-deps --target build/lint .
	cd build/lint && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache
	cd build/lint && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

docs: .venv/installed
	$(BIN)/terrarium schema --markdown > docs/settings.md

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c "import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 14) else 'Terrarium needs Python 3.11 to 3.13. Name one: make PYTHON=python3.12')"
	$(PYTHON) -m venv .venv
	@echo "Installing Terrarium and its libraries into .venv. This takes a few minutes, once."
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable ".[dev]"
	touch $@
