# The Python package. `make python` leaves it importable from $(BUILD)/python; `make wheel` packs it.

# Any Python from 3.11 on will do: the extension uses the stable ABI.
BUILD_PYTHON ?= $(or $(wildcard $(PYTHON)),python3)
PYTHON_INCLUDE = $(shell '$(BUILD_PYTHON)' -c 'import sysconfig; print(sysconfig.get_path("include"))')

PACKAGE := $(BUILD)/python/tilec
PACKAGE_FILES := $(patsubst runtime/python/tilec/%,$(PACKAGE)/%,\
    $(shell find runtime/python/tilec -name '*.py' -o -name '*.pyi' -o -name '*.toml' -o -name py.typed))
EXTENSION := $(PACKAGE)/_native.abi3.so
EXTENSION_OBJECTS := $(call objects_of,$(wildcard runtime/python/native/*.c))
OBJECTS += $(EXTENSION_OBJECTS)

.PHONY: python package wheel
python: $(EXTENSION) $(PACKAGE_FILES) $(TILEC)
	$(Q)find $(PACKAGE) -xtype l -delete
test-programs: python

$(EXTENSION_OBJECTS): TILE_CPPFLAGS += -isystem '$(PYTHON_INCLUDE)'

# The libraries lie inside the package in a wheel, and beside its folder in a build or a dist.
$(EXTENSION): $(EXTENSION_OBJECTS) $(COMPILER_SHARED) $(RUNTIME_SHARED)
	$(call step,LINK)
	$(Q)$(LINK) -shared -Wl,-rpath,'$$ORIGIN/lib:$$ORIGIN/../../lib' $^ -o $@

# Links, so that an editable install sees an edit at once. A copy in the place of one is replaced.
.PHONY: $(shell find $(PACKAGE) -type f -name '*.py' 2>/dev/null)
$(PACKAGE_FILES): $(PACKAGE)/%: runtime/python/tilec/%
	$(Q)mkdir -p $(@D) && ln -sfr $< $@

# What a wheel holds. build_hook.py asks for it.
STAGED := $(BUILD)/package
package: python $(NOTICES)
	$(Q)rm -rf $(STAGED)
	$(Q)install -m 644 -D -t $(STAGED)/licenses $(NOTICES)
	$(Q)install -s -D -t $(STAGED)/tilec $(EXTENSION)
	$(Q)install -s -D -t $(STAGED)/tilec/bin $(TILEC)
	$(Q)install -s -D -t $(STAGED)/tilec/lib $(COMPILER_SHARED) $(RUNTIME_SHARED)
	$(Q)tar -ch -C $(PACKAGE) $(PACKAGE_FILES:$(PACKAGE)/%=%) | tar -x -C $(STAGED)/tilec

# For this system. `make release` gives one for any.
wheel: python
	$(Q)rm -f $(BUILD)/wheel/tilec-*.whl
	$(Q)TILE_BUILD=$(BUILD) '$(BUILD_PYTHON)' -m pip wheel --no-deps --wheel-dir $(BUILD)/wheel .
