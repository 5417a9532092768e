# `make dist` gathers a stripped build that runs from any folder, with the tests and the benchmark.
# `make test-gpu` and `make bench` run from it: on a machine that cannot build, as it stands.

DIST ?= $(BUILD)/dist

.PHONY: dist test-gpu sanitize-gpu bench
dist: test-programs
	$(Q)rm -rf $(DIST) && mkdir -p $(DIST)/runtime
	$(Q)$(MAKE) install PREFIX=$(abspath $(DIST)) DESTDIR= >/dev/null
	$(Q)cp -R README.md docs examples tests $(DIST)
	$(Q)cp -R runtime/include $(DIST)/runtime
	$(Q)cp -RL $(wildcard $(addprefix $(BUILD)/,examples python sim)) $(DIST)
	$(Q)$(foreach program,$(DIST_PROGRAMS),install -D $(program) $(program:$(BUILD)/%=$(DIST)/%) &&) true
	$(Q)mv $(DIST)/tests/dist.mk $(DIST)/Makefile
	$(Q)find $(DIST) \( -name __pycache__ -o -name build.mk \) -prune -exec rm -rf {} +
	$(Q)find $(DIST) -type f -perm -u+x ! -name '*.py' -exec strip --strip-unneeded {} +
	$(Q)du -sh $(DIST)

test-gpu sanitize-gpu bench:
	$(Q)$(if $(and $(MISSING),$(wildcard $(DIST)/Makefile)),,$(MAKE) $(PARALLEL) dist)
	$(Q)$(MAKE) -C $(DIST) $@ VENV=$(abspath $(VENV))
