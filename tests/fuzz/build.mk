# make fuzz [FUZZ='0:1000 --devices gpu']: a long run of random programs.

FUZZ ?= 0:20000 --devices sim90,sim80,sim90-early,sim80-early,sim90-file,sim90-general

.PHONY: fuzz
fuzz: test-programs
	$(TEST_ENVIRONMENT) PYTHONPATH=tests $(PYTHON) -m fuzz $(FUZZ)
