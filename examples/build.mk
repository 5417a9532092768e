# Host programs in C: examples/**/NAME.c becomes $(BUILD)/examples/NAME.

EXAMPLE_SOURCES := $(wildcard examples/*.c examples/*/*.c)
EXAMPLES := $(addprefix $(BUILD)/examples/,$(basename $(notdir $(EXAMPLE_SOURCES))))
OBJECTS += $(call objects_of,$(EXAMPLE_SOURCES))

.PHONY: examples
examples: $(EXAMPLES)

$(foreach source,$(EXAMPLE_SOURCES),\
    $(eval $(BUILD)/examples/$(basename $(notdir $(source))): $(call objects_of,$(source))))

$(EXAMPLES): $(COMPILER_SHARED) $(RUNTIME_SHARED)
	$(call step,LINK)
	$(Q)$(LINK_PROGRAM) $(filter %.o,$^) $(COMPILER_SHARED) $(RUNTIME_SHARED) $(SYSTEM_LIBS) -o $@

$(BUILD)/gen/relu_square.h: examples/relu_square.tile $(TILEC)
	$(call step,TILEC)
	$(Q)$(TILEC) $< --emit header --arch sm_80 -o $@

lint-tidy $(call objects_of,examples/embedding/ahead_of_time.c): $(BUILD)/gen/relu_square.h
