# The commands that install what they need. Each then runs make again, to see what was installed.

JOBS ?= $(shell nproc)
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
WHEELS = $(strip $(if $(LIBDEVICE),,$(LIBDEVICE_WHEEL)) $(if $(PTXAS),,nvidia-cuda-nvcc==13.0.88))
# Only the tests need these, and not under the sanitizers.
TORCH ?= $(if $(SANITIZE),,torch==2.11.0)
JAX ?= $(if $(SANITIZE),,jax==0.10.2)
SETUP = VENV='$(VENV)' LLVM_CONFIG='$(LLVM_CONFIG)' WHEELS='$(WHEELS)' .ci/setup tests/requirements.txt

.PHONY: setup demo test test-sanitized
setup:
	@$(SETUP)

demo: setup
	@$(MAKE) $(PARALLEL) all
	$(TILEC) examples/matmul.tile -o $(BUILD)/matmul.ptx
	$(TILEC) run examples/matmul.tile M=256 N=256 K=256

test:
	@NEEDED_TORCH='$(TORCH)' NEEDED_JAX='$(JAX)' $(SETUP)
	@$(MAKE) $(PARALLEL) test-programs
	@$(MAKE) check PYTEST_FLAGS='-n $(JOBS) $(PYTEST_FLAGS)'
	@$(if $(or $(SANITIZE),$(TESTS)),,$(MAKE) test-sanitized)

# One case in SAMPLE, under ASan and UBSan. The seeds from 0 to SAMPLE - 1 together take them all.
test-sanitized: SAMPLE = 20
test-sanitized: SEED = 0
test-sanitized:
	@$(MAKE) $(PARALLEL) SANITIZE=1 BUILD=$(BUILD)/asan python sim
	@$(MAKE) SANITIZE=1 BUILD=$(BUILD)/asan pytest TESTS=tests/cases \
	    PYTEST_FLAGS='-n $(JOBS) --sample=$(SAMPLE) --seed=$(SEED)'
