# The simulator, the unit tests in C, and running the tests.

SIM := $(BUILD)/sim/libcuda.so.1
SIM_OBJECTS := $(call objects_of,$(filter-out %_test.c,$(wildcard tests/sim/*.c)))

# tests/**/NAME_test.c becomes $(BUILD)/tests/**/NAME_test, and may call any internal function.
UNIT_SOURCES := $(wildcard tests/*/*_test.c tests/*/*/*_test.c)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(UNIT_SOURCES))
INTERNALS := $(BUILD)/obj/internals.a
OBJECTS += $(SIM_OBJECTS) $(call objects_of,$(UNIT_SOURCES))

.PHONY: sim test-programs check pytest
sim: $(SIM)
test-programs: all examples $(if $(SIM_OBJECTS),$(SIM)) $(UNIT_TESTS)

$(SIM_OBJECTS): TILE_CFLAGS += -O2 -fvisibility=default -fno-semantic-interposition

$(SIM): $(SIM_OBJECTS)
	$(call step,LINK)
	$(Q)$(LINK_SHARED) -Wl,-Bsymbolic $^ $(SYSTEM_LIBS) -o $@

$(INTERNALS): $(COMPILER_OBJECTS) $(RUNTIME_OBJECTS)
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) rcsTP $@ $^

$(call objects_of,$(UNIT_SOURCES)): TILE_CPPFLAGS += $(LLVM_CPPFLAGS)

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(INTERNALS)
	$(call step,LINK)
	$(Q)$(LINK) $(filter %.o,$^) $(INTERNALS) $(LLVM_LIBS) $(SYSTEM_LIBS) -o $@

# What harness/paths.py reads.
TEST_ENVIRONMENT = TILE_BUILD=$(abspath $(BUILD)) PTXAS=$(abspath $(PTXAS)) \
    $(if $(SANITIZE),TILE_SANITIZER_RUNTIME=$(shell $(CC) -print-file-name=libasan.so))

# `make check` is the tests without the set-up, and `make pytest` without the build too.
check: test-programs
check pytest:
	$(Q)$(TEST_ENVIRONMENT) $(PYTHON) -m pytest -q $(PYTEST_FLAGS) $(or $(TESTS),tests)
