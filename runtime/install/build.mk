# `make install`, into $(DESTDIR)$(PREFIX). The installed tree may be moved as a whole.

PREFIX ?= /usr/local
INSTALL_ROOT = $(DESTDIR)$(PREFIX)
MANUAL := $(wildcard docs/tilec.1)
CONFIGURE = sed -e 's/@VERSION@/$(VERSION)/g' -e 's/@ABI_VERSION@/$(ABI_VERSION)/g'

NOTICES := $(BUILD)/THIRD_PARTY_NOTICES.txt
all: $(NOTICES)

$(NOTICES): runtime/install/notices runtime/install/llvm-regex-notices.txt $(LIBDEVICE) \
    $(BUILD)/gen/lang/parser.c
	$(call step,GATHER)
	$(Q)$< $(LLVM_CONFIG) $(LIBDEVICE) $(lastword $^) $(if $(STATIC),$(LLVM_NEEDS)) >$@

.PHONY: install uninstall
install: all
	install -d '$(INSTALL_ROOT)/lib/pkgconfig' '$(INSTALL_ROOT)/lib/cmake/tilec'
	install -D -t '$(INSTALL_ROOT)/bin' $(TILEC)
	install -t '$(INSTALL_ROOT)/lib' $(RUNTIME_SHARED) $(COMPILER_SHARED)
	install -m 644 -t '$(INSTALL_ROOT)/lib' $(RUNTIME_STATIC)
	ln -sf $(notdir $(RUNTIME_SHARED)) '$(INSTALL_ROOT)/lib/libtilert.so'
	ln -sf $(notdir $(COMPILER_SHARED)) '$(INSTALL_ROOT)/lib/libtilec.so'
	install -m 644 -D -t '$(INSTALL_ROOT)/include/tile' runtime/include/tile/*.h
	install -m 644 -D -t '$(INSTALL_ROOT)/share/doc/tilec' $(NOTICES)
	$(if $(MANUAL),install -m 644 -D -t '$(INSTALL_ROOT)/share/man/man1' $(MANUAL))
	for file in pkgconfig/tilert.pc pkgconfig/tilec.pc cmake/tilec/tilec-config.cmake \
	    cmake/tilec/tilec-config-version.cmake; do \
	    $(CONFIGURE) runtime/install/$${file##*/}.in >'$(INSTALL_ROOT)/lib/'$$file && \
	    chmod 644 '$(INSTALL_ROOT)/lib/'$$file || exit; \
	done

uninstall:
	cd '$(INSTALL_ROOT)' && rm -rf include/tile lib/cmake/tilec share/doc/tilec && \
	rm -f bin/tilec share/man/man1/tilec.1 lib/libtilert.a \
	    $(foreach name,tilert tilec,lib/lib$(name).so lib/lib$(name).so.$(ABI_VERSION) lib/pkgconfig/$(name).pc)
