# `make lint` checks everything, and `make lint FILES='a.c b.py'` some files. `make format` mends.

FILES ?= $(shell find lang compiler runtime examples tests -name '*.[ch]' -o -name '*.py' -o -name '*.pyi')
LINT_C = $(filter %.c %.h,$(FILES))
LINT_PYTHON = $(filter %.py %.pyi,$(FILES))
PYTHON_INCLUDE_DIR = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

.PHONY: lint lint-setup lint-format lint-python lint-tidy format
lint: lint-format lint-python lint-tidy

lint-setup:
	@$(SETUP) .ci/lint-requirements.txt

lint-format: lint-setup
	$(Q)$(if $(LINT_C),$(VENV)/bin/clang-format --dry-run -Werror $(LINT_C))

lint-python: lint-setup
	$(Q)$(if $(LINT_PYTHON),$(VENV)/bin/ruff check --quiet $(LINT_PYTHON))
	$(Q)$(if $(LINT_PYTHON),$(VENV)/bin/ruff format --quiet --diff $(LINT_PYTHON))
	$(Q)$(if $(filter runtime/python/%,$(LINT_PYTHON)),$(VENV)/bin/mypy)

lint-tidy: lint-setup $(GENERATED)
	$(Q)echo $(filter %.c,$(FILES)) | xargs -r -n 1 -P $(JOBS) sh -c '$(VENV)/bin/clang-tidy --quiet "$$@" \
	    -- -std=c11 $(TILE_CPPFLAGS) $(LLVM_CPPFLAGS) -isystem $(PYTHON_INCLUDE_DIR) \
	    -fno-caret-diagnostics' clang-tidy

format: lint-setup
	$(Q)$(if $(LINT_C),$(VENV)/bin/clang-format -i $(LINT_C))
	$(Q)$(if $(LINT_PYTHON),$(VENV)/bin/ruff check --quiet --fix-only $(LINT_PYTHON))
	$(Q)$(if $(LINT_PYTHON),$(VENV)/bin/ruff format --quiet $(LINT_PYTHON))
