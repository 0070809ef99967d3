# Each target sets up what it needs, in a virtual environment inside this folder.

PYTHON ?= python3
VENV := .venv
TF_VENV := .venv-tf
BEAM_VENV := .venv-beam
BIN := $(VENV)/bin
EXAMPLE := examples/shapes
PYTEST_FLAGS ?= -q -n auto

export JAX_PLATFORMS ?= cpu

.PHONY: demo test test-tf test-arm test-beam test-package lint docs op-table example-model setup

setup: $(VENV)/.ready

demo: setup
	$(BIN)/tfbridge inspect $(EXAMPLE)/model
	$(BIN)/tfbridge run $(EXAMPLE)/model --input image=$(EXAMPLE)/images.npy
	mkdir -p build
	$(BIN)/tfbridge compile $(EXAMPLE)/model --shape image=6,20,20,1 --weights safetensors -o build/shapes.mlir
	$(BIN)/python $(EXAMPLE)/run_exported.py build/shapes.mlir $(EXAMPLE)/images.npy $(EXAMPLE)/expected.npy

test: setup
	$(BIN)/pytest $(PYTEST_FLAGS)

test-tf: $(TF_VENV)/.ready
	$(TF_VENV)/bin/pytest $(PYTEST_FLAGS) tests/oracle

# Left out: two tests of many XLA programs, which compile too slowly there, and one that forks
# among threads, which crashes qemu 7.2.
test-arm: setup
	UV=$(abspath $(BIN)/uv) scripts/test_on_arm.sh -q tests/microkernels tests/passes/cpu/test_general_forms.py \
		-k "not (test_layers and (test_convolutions or test_products_with) or after_a_fork)"

test-beam: $(BEAM_VENV)/.ready
	$(BEAM_VENV)/bin/pytest -q tests/beam/test_handler.py

test-package: setup
	UV=$(abspath $(BIN)/uv) scripts/check_package.sh

$(BEAM_VENV)/.ready: pyproject.toml | setup
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --editable '.[beam]' hypothesis pytest
	touch $@

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/python scripts/make_docs.py

op-table: $(TF_VENV)/.ready
	$(TF_VENV)/bin/python scripts/make_op_table.py
	$(TF_VENV)/bin/python scripts/make_unicode_table.py

example-model: $(TF_VENV)/.ready
	$(TF_VENV)/bin/python $(EXAMPLE)/make_model.py

$(VENV)/.ready: EXTRAS := dev
$(TF_VENV)/.ready: EXTRAS := dev,oracle
$(VENV)/.ready $(TF_VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@
