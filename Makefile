# make diff NAME=…    compile a recipe and compare LiteRT's three paths with the reference kernels
# make recipe NAME=…  compile a recipe to build/NAME.tflite
# make test           the quick tests
# make test-slow      the long runs, and those on other runtimes and emulated boards
# make check          ruff, mypy and the import directions
# make bench          the speed and memory targets

PYTHON ?= python3
VENV ?= .venv
NAME ?= Quant_DepthwiseConv2D_I8_000
BIN := $(VENV)/bin
READY := $(VENV)/.ready
DEV_READY := $(VENV)/.dev-ready
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: diff recipe test test-slow check bench dev clean
.DELETE_ON_ERROR:

# Whatever compiling has to say, `diff` says too.
diff: $(READY)
	@$(MAKE) --no-print-directory recipe >/dev/null 2>&1 || true
	@$(BIN)/workbench diff "$(NAME)" $(ARGS)

recipe: build/$(NAME).tflite

build/%.tflite: recipes/%/test.recipe $(wildcard recipes/$(NAME)/*) $(wildcard flatbuf/*/*.py) $(READY)
	@$(BIN)/workbench compile "$*" -o "$@"

# No such recipe: let the program suggest one.
build/%.tflite: $(READY)
	@$(BIN)/workbench compile "$*" -o "$@"

test: $(DEV_READY)
	$(BIN)/pytest -q -n auto -m "not slow" $(ARGS)

test-slow: $(DEV_READY)
	$(BIN)/pytest -q -n auto -m slow $(ARGS)

check: $(DEV_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: $(DEV_READY)
	$(BIN)/python -m benchmarks $(ARGS)

dev: $(DEV_READY)

clean:
	rm -rf build dist

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11 ..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(READY): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

$(DEV_READY): $(READY)
	$(INSTALL) -e '.[dev]'
	@touch $@
