# make fuzz [FUZZ='0:1000 --devices gpu']: a long run of random programs.

FUZZ ?= 0:20000 --devices sim90,sim80,sim90-early,sim80-early,sim90-file,sim90-general

.PHONY: fuzz
fuzz: test-programs
	TILE_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests \
	$(if $(SANITIZE),TILE_SANITIZER_RUNTIME=$(shell $(CC) -print-file-name=libasan.so)) \
	$(PYTHON) -m fuzz $(FUZZ)
