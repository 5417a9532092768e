# `make release`: an sdist, and from it a wheel for any x86-64 Linux with glibc 2.28, in $(RELEASE).
# conda-forge has what that takes: a compiler for the old glibc, and an LLVM that was built for it.

RELEASE := $(BUILD)/release
PLATFORM := manylinux_2_28_x86_64
CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
TOOLCHAIN := $(abspath $(BUILD))/toolchain
TOOLCHAIN_PACKAGES := sysroot_linux-64=2.28 gcc_impl_linux-64=14 gxx_impl_linux-64=14 llvmdev=22.1 \
    zlib zstd-static bison flex python=3.11
# With no toolkit in sight, libdevice is always that of NVIDIA's wheel.
RELEASE_ENVIRONMENT = MAKEFLAGS= VENV=none CUDA_ROOTS= LINKER= CFLAGS=-O2 STATIC=1 \
    CC=$(TOOLCHAIN)/bin/x86_64-conda-linux-gnu-gcc LLVM_CONFIG=$(TOOLCHAIN)/bin/llvm-config \
    PATH="$(TOOLCHAIN)/bin:$$PATH"

$(TOOLCHAIN)/bin/auditwheel: .ci/release.mk .ci/release-requirements.txt
	$(if $(CONDA),,$(error `make release` needs micromamba, mamba or conda))
	rm -rf $(TOOLCHAIN)
	$(CONDA) create -qy -p $(TOOLCHAIN) --override-channels -c conda-forge $(TOOLCHAIN_PACKAGES) pip
	$(TOOLCHAIN)/bin/python -m pip install --quiet -r .ci/release-requirements.txt
	@# This compiler would put its own folder on each program's search path for libraries.
	sed -i 's/%{!static:-rpath [^}]*}//' $(TOOLCHAIN)/lib/gcc/*/*/specs

.PHONY: release
release: setup $(TOOLCHAIN)/bin/auditwheel
	rm -rf $(RELEASE)
	$(Q)env -u TILE_BUILD -u BUILD $(RELEASE_ENVIRONMENT) python -m build --outdir $(RELEASE)
	$(Q)$(RELEASE_ENVIRONMENT) auditwheel repair --only-plat --plat $(PLATFORM) \
	    --wheel-dir $(RELEASE) $(RELEASE)/*-linux_x86_64.whl
	$(Q)rm $(RELEASE)/*-linux_x86_64.whl
	$(TOOLCHAIN)/bin/auditwheel show $(RELEASE)/*.whl
	$(TOOLCHAIN)/bin/twine check --strict $(RELEASE)/*
	$(Q)$(MAKE) $(PARALLEL) sim
	$(Q)$(TEST_ENVIRONMENT) $(PYTHON) -m pytest -q tests/install/release.py
