# The Makefile of a dist, for a machine with a GPU. It builds nothing.
#
# make test-gpu      the tests that need a GPU; TESTS=... picks some, PYTEST_FLAGS=--thorough adds more
# make sanitize-gpu  one case in SAMPLE, under compute-sanitizer's memcheck and racecheck
# make bench         the benchmark; BENCH='--help' lists its options

# $(call python_with,MODULES) is the first Python that has them.
python_with = $(or $(PYTHON),$(firstword $(shell \
    for python in python3 $(addsuffix /bin/python,$(VENV)); do \
        $$python -c 'import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' \
            $(1) 2>/dev/null && echo $$python; \
    done)),$(error no Python has $(1): install them, or give PYTHON=/path/to/python))

TEST_PYTHON = $(call python_with,pytest numpy ml_dtypes)
JOBS ?= $(shell nproc)
PYTEST = $(TEST_PYTHON) -m pytest -q -m gpu --require-gpu \
    $(shell $(TEST_PYTHON) -c 'import xdist' 2>/dev/null && echo --numprocesses=$(JOBS))
SAMPLE ?= 4
TOOLS ?= memcheck racecheck
export TILE_BUILD := $(CURDIR)
export PYTHONUNBUFFERED := 1

.PHONY: test-gpu sanitize-gpu bench
test-gpu:
	$(PYTEST) --devices='gpu*' $(PYTEST_FLAGS) $(or $(TESTS),tests)

sanitize-gpu:
	status=0; for tool in $(TOOLS); do \
	    TILE_TEST_WRAPPER="compute-sanitizer --tool $$tool --report-api-errors no" \
	    $(PYTEST) --devices=gpu,gpu80 --sample=$(SAMPLE) -k 'not huge' $(PYTEST_FLAGS) \
	        $(or $(TESTS),tests/cases) || status=1; \
	done; exit $$status

bench:
	PYTHONPATH=python:tests:$$PYTHONPATH $(call python_with,torch) -m bench $(BENCH)
