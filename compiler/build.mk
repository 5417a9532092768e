# libtilec, with LLVM and libdevice inside it, and the tilec command.

LLVM_CONFIG ?= llvm-config-22
LLVM_CPPFLAGS = -isystem $(shell $(LLVM_CONFIG) --includedir)
# Not `--system-libs`: it adds z3 and libxml2, which nothing linked here calls. STATIC=1 puts these
# inside libtilec too.
LLVM_NEEDS := stdc++ z zstd
LLVM_LIBS = -L$(shell $(LLVM_CONFIG) --libdir) \
    $(shell $(LLVM_CONFIG) --link-static --libs nvptx passes irreader linker) \
    -Wl,--as-needed $(if $(STATIC),-static-libgcc $(LLVM_NEEDS:%=-l:lib%.a),$(LLVM_NEEDS:%=-l%))

# A CUDA toolkit, or NVIDIA's wheels in the virtual environment.
CUDA_HOME ?= $(patsubst %/bin/nvcc,%,$(realpath $(shell command -v nvcc)))
CUDA_ROOTS ?= $(CUDA_HOME) $(CUDA_PATH) /usr/local/cuda /opt/cuda /usr/lib/cuda
cuda_file = $(firstword $(wildcard \
    $(addsuffix /$(1),$(CUDA_ROOTS) $(VENV)/lib/python3*/site-packages/nvidia/cu13)))
LIBDEVICE ?= $(call cuda_file,nvvm/libdevice/libdevice.10.bc)
LIBDEVICE_WHEEL := nvidia-nvvm==13.0.88
PTXAS ?= $(call cuda_file,bin/ptxas)

CLI_SOURCES := $(wildcard compiler/cli/*.c)
CLI_OBJECTS := $(call objects_of,$(CLI_SOURCES))
COMPILER_SOURCES := $(filter-out $(CLI_SOURCES),$(wildcard compiler/*.c compiler/*/*.c compiler/*/*/*.c))
COMPILER_OBJECTS := $(call objects_of,$(COMPILER_SOURCES)) $(LANG_OBJECTS) \
    $(BUILD)/obj/gen/libdevice.o $(BUILD)/obj/gen/tune_key_v1_library.o
COMPILER_SHARED := $(BUILD)/lib/libtilec.so.$(ABI_VERSION)
TILEC := $(BUILD)/bin/tilec
OBJECTS += $(CLI_OBJECTS) $(filter-out $(LANG_OBJECTS),$(COMPILER_OBJECTS))

all: $(BUILD)/lib/libtilec.so $(if $(CLI_SOURCES),$(TILEC))

$(BUILD)/obj/compiler/llvm/%.o $(BUILD)/obj/compiler/link/%.o $(BUILD)/obj/compiler/ptx/%.o: \
    TILE_CPPFLAGS += $(LLVM_CPPFLAGS)
$(COMPILER_OBJECTS): | prerequisites

$(BUILD)/obj/gen/libdevice.o: $(LIBDEVICE) lang/embed.S
	$(call step,EMBED)
	$(Q)$(call embed,$(LIBDEVICE),libdevice_bitcode)

$(BUILD)/obj/gen/tune_key_v1_library.o: compiler/tune/key_v1_library.txt lang/embed.S
	$(call step,EMBED)
	$(Q)$(call embed,$<,tune_key_v1_library)

# Public functions come from libtilert.so; the archive supplies the helpers that it keeps hidden.
$(COMPILER_SHARED): $(COMPILER_OBJECTS) $(RUNTIME_SHARED) $(RUNTIME_STATIC) runtime/exports.map
	$(call step,LINK)
	$(Q)$(LINK_PUBLIC) -Wl,-rpath,'$$ORIGIN' $(filter-out %.map,$^) $(LLVM_LIBS) $(SYSTEM_LIBS) -o $@

$(TILEC): $(CLI_OBJECTS) $(COMPILER_SHARED) $(RUNTIME_SHARED) $(RUNTIME_STATIC)
	$(call step,LINK)
	$(Q)$(LINK_PROGRAM) $^ $(SYSTEM_LIBS) -o $@

MISSING = $(strip $(foreach tool,flex bison $(LLVM_CONFIG),$(if $(shell command -v $(tool)),,$(tool))) \
    $(if $(LIBDEVICE),,libdevice.10.bc))

.PHONY: prerequisites
prerequisites:
	$(if $(MISSING),$(error missing: $(MISSING). `make setup` installs what is missing))
