# make            build the libraries and the command; installs nothing
# make demo       install what is missing, build, and run an example
# make test       install what is missing, build, and run the tests (TESTS=... picks some)
#
# SANITIZE=1 builds and tests under ASan and UBSan, in build/asan.
# Sources are found by wildcard, and each folder's build.mk says what is made of them.

VERSION := $(shell sed -n 's/.*define TILE_VERSION "\(.*\)"/\1/p' runtime/include/tile/status.h)
ABI_VERSION := 1

BUILD ?= build$(if $(SANITIZE),/asan)
VENV ?= build/venv
PYTHON := $(VENV)/bin/python

CFLAGS ?= $(if $(SANITIZE),-O1,-O2) -g
WERROR ?= -Werror
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all \
    -fno-omit-frame-pointer)

TILE_CPPFLAGS = -D_GNU_SOURCE= -I. -Iruntime/include -I$(BUILD)/gen
# The interpreter must round each operation by itself, so the C compiler may fuse none.
TILE_CFLAGS = -std=c11 -Wall -Wextra $(WERROR) -ffp-contract=off -fPIC -fvisibility=hidden \
    -ffunction-sections -fdata-sections -pthread $(SANITIZERS)
COMPILE = $(CC) $(TILE_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) $(TILE_CFLAGS) -MMD -MP

# LLVM takes a second to link with mold or lld, and many with the default linker.
LINKER ?= $(firstword $(foreach name,mold lld gold,$(if $(shell command -v ld.$(name)),$(name))))
LINK = $(CC) $(addprefix -fuse-ld=,$(LINKER)) -pthread $(SANITIZERS) -Wl,--gc-sections $(LDFLAGS)
LINK_SHARED = $(LINK) -shared -Wl,-soname,$(@F) -Wl,--build-id $(if $(SANITIZE),,-Wl,-z,defs)
LINK_PUBLIC = $(LINK_SHARED) -Wl,--version-script=runtime/exports.map -Wl,--exclude-libs,ALL
# Programs lie one folder below $(BUILD), and find the libraries relative to themselves.
LINK_PROGRAM = $(LINK) -Wl,-rpath,'$$ORIGIN/../lib' -Wl,--as-needed

# $(call objects_of,SOURCES)
objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
# $(call step,VERB) begins a recipe: it makes the folder and prints one short line. V=1 shows more.
step = @mkdir -p $(@D) && printf '  %-6s %s\n' '$(1)' '$@'
Q := $(if $(V),,@)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

# Each part adds its objects to OBJECTS, and its products to `all` or to `test-programs`.
OBJECTS :=
include runtime/build.mk lang/build.mk compiler/build.mk examples/build.mk tests/build.mk
include runtime/install/build.mk runtime/python/build.mk
include $(wildcard tests/*/build.mk .ci/*.mk)

.PHONY: all objects clean
objects: $(OBJECTS)

$(BUILD)/obj/%.o: %.c
	$(call step,CC)
	$(Q)$(COMPILE) -c $< -o $@

clean:
	rm -rf $(filter-out $(VENV),$(wildcard $(BUILD)/*))

-include $(OBJECTS:.o=.d)
