# Each target creates its environment under .venv and builds the extension modules.
# It needs a C compiler and Python 3.14 or later, and prefers the version in .python-version.
PRINT_EXECUTABLE := -c 'import sys; print(sys.executable)'
# Inside the checkout, pyenv's python3 fails unless that version is installed.
PYTHON ?= $(shell python$(shell cat .python-version) $(PRINT_EXECUTABLE) 2>/dev/null \
	|| (cd / && python3 $(PRINT_EXECUTABLE)))
BIN := .venv/bin
BENCH_PYTHON := .venv/bench/bin/python
UV := $(BIN)/uv --quiet
EXTENSION_SOURCES := $(wildcard pds_fast/*/*.pyx pds_fast/*/*.pxd pds_fast/*/*.h)
# These variables select OpenBLAS kernels for an older processor, which would slow the baselines.
BENCH_ENV := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
# uv compiles no bytecode, so each test subprocess would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test pytest lint demo bench bench-quick lock clean

test: .venv/test.installed
	$(MAKE) --no-print-directory --jobs=2 lint pytest

# Idle BLAS threads spin, which starves the other test processes.
pytest: .venv/test.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -rs -n auto --maxprocesses=8 --dist=worksteal

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/cython-lint $(filter-out %.h,$(EXTENSION_SOURCES))
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA=file TARGET=column fits that file, with any input options of pds-fast in OPTIONS.
# The values are passed in environment variables, so that the shell does not evaluate them.
unexport DATA TARGET
demo: export DEMO_DATA := $(value DATA)
demo: export DEMO_TARGET := $(value TARGET)
demo: .venv/demo.installed
	@$(BENCH_ENV) $(BIN)/python -m benchmarks.demo --data="$$DEMO_DATA" --target="$$DEMO_TARGET" $(OPTIONS)

# ONLY=dense runs one file of benchmarks/.
bench bench-quick: .venv/bench.installed
	$(BENCH_ENV) $(BENCH_PYTHON) -m pytest benchmarks$(ONLY:%=/test_%.py) -q -W default --benchmark-quiet \
		--benchmark-json=.venv/results.json $(if $(filter bench-quick,$@),--quick)
	$(BENCH_PYTHON) -m benchmarks.report .venv/results.json $(if $(filter bench,$@),--docs)

# Pins the latest release of every dependency. skglm needs Numba, which needs an older NumPy.
LOCK := $(UV) pip compile pyproject.toml --universal --python-version 3.14 --no-annotate \
	--custom-compile-command "make lock" --upgrade
lock: | $(BIN)/uv
	$(LOCK) --extra test -o requirements/test.txt
	$(LOCK) --extra demo -o requirements/demo.txt
	echo 'numpy==2.5.*' | $(LOCK) --extra bench --overrides - -o requirements/bench.txt

.venv/%.installed: TARGET_PYTHON := $(BIN)/python
.venv/bench.installed: TARGET_PYTHON := $(BENCH_PYTHON)
.venv/bench.installed: | $(BENCH_PYTHON)
.venv/%.installed: requirements/%.txt pyproject.toml setup.py $(EXTENSION_SOURCES) | $(BIN)/uv
	$(UV) pip install --python $(TARGET_PYTHON) --build-constraints requirements/test.txt \
		--no-deps --reinstall-package pds-fast --requirements $< --editable .
	touch $@

$(BENCH_PYTHON): | $(BIN)/uv
	$(UV) venv --python $(BIN)/python .venv/bench

$(BIN)/uv:
	"$(PYTHON)" -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements/test.txt uv

clean:
	rm -rf .venv build *.egg-info pds_fast/*/*.so
