PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-libraries lint bench

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(BIN)/python -m pytest -q -n auto

# The tests that need PyTorch, JAX or Numba. Those are large and slow to import, so they have their own environment.
test-libraries: .venv-libraries/installed
	.venv-libraries/bin/python -m pytest -q -rs -k 'torch or tensor or jax or numba'

lint: .venv/installed
	$(BIN)/pip install -q -e '.[lint]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv-peers/installed
	OCL_ICD_VENDORS=$(CURDIR)/.venv-peers/icd .venv-peers/bin/python benchmarks/$(or $(WHAT),compare).py $(ARGS)

# The peers are large, so they have an environment of their own. PoCL comes from conda-forge.
.venv-peers/installed: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -e . pyopencl intel-opencl-rt intel-cmplr-lib-rt halide numba apytypes matplotlib \
		opencv-python-headless threadpoolctl torch
	micromamba create -q -y -p $(CURDIR)/.venv-peers/pocl -c conda-forge pocl
	mkdir -p .venv-peers/icd
	echo $(CURDIR)/.venv-peers/lib/libintelocl.so > .venv-peers/icd/intel.icd
	echo $(CURDIR)/.venv-peers/pocl/lib/libpocl.so.2 > .venv-peers/icd/pocl.icd
	touch $@

.venv-libraries/installed: pyproject.toml
	$(PYTHON) -m venv .venv-libraries
	.venv-libraries/bin/pip install -q -e '.[test,libraries]'
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[test]'
	touch $@
