# A libtilec whose interpreter can run optimised IR: see optimising_interpreter.c.

OPTIMISING_OBJECT := $(call objects_of,tests/opt/optimising_interpreter.c)
OPTIMISING_LIBRARY := $(BUILD)/tests/opt/$(notdir $(COMPILER_SHARED))
OBJECTS += $(OPTIMISING_OBJECT)

test-programs: $(OPTIMISING_LIBRARY)

$(OPTIMISING_LIBRARY): $(OPTIMISING_OBJECT) $(COMPILER_OBJECTS) $(RUNTIME_SHARED) $(RUNTIME_STATIC)
	$(call step,LINK)
	$(Q)$(LINK_PUBLIC) -Wl,--wrap=interp_run -Wl,-rpath,'$$ORIGIN/../../lib' $^ $(LLVM_LIBS) \
	    $(SYSTEM_LIBS) -o $@
