# make lint, or one of its parts. make format rewrites the sources as lint wants them.

SOURCE_FOLDERS := base proto client daemon kernels tests bench examples scripts packaging
find_sources = $(sort $(shell find $(SOURCE_FOLDERS) -name '$(1)'))
C_FILES = $(call find_sources,*.[ch])
PYTHON_FILES = $(call find_sources,*.py)
# Without the toolkit's headers, its back end cannot be compiled.
UNBUILDABLE := $(if $(CUDA_INCLUDE),,$(filter-out $(CUDA_SOURCES),$(wildcard daemon/device/cuda/*)))
# Nor can the Python package, with a Python that is too old for it.
PYTHON ?= python3
PYTHON_IS_OLD := $(shell $(PYTHON) -c 'import sys; sys.version_info < (3, 11) and print("yes")' \
    2>/dev/null)
UNSUPPORTED := $(if $(PYTHON_IS_OLD),client/python/% examples/%.py)
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/tidy/%.ok, \
    $(filter-out $(UNBUILDABLE) $(UNSUPPORTED),$(call find_sources,*.c)))

.PHONY: lint lint-format lint-includes lint-python lint-c tidy format
lint: lint-format lint-includes lint-python lint-c

lint-format: setup
	@echo clang-format --dry-run
	@clang-format --dry-run --Werror $(C_FILES)

lint-includes: setup
	@echo scripts/check_includes.py
	@$(VENV)/bin/python scripts/check_includes.py $(C_FILES)

# The package is checked as it is built, with a stub for the functions that come from libgpuc. That
# hides __init__.py, which so has a run of its own.
lint-python: setup
	$(VENV)/bin/ruff check --quiet $(SOURCE_FOLDERS)
	$(VENV)/bin/ruff format --quiet --diff $(SOURCE_FOLDERS)
	$(VENV)/bin/mypy $(PYTHON_TYPED) \
	    $(filter-out tests/% client/python/gpuc/% $(UNSUPPORTED),$(PYTHON_FILES))
	$(if $(PYTHON_IS_OLD),,$(VENV)/bin/mypy --follow-imports=silent --cache-dir $(BUILD)/mypy-init \
	    client/python/gpuc/__init__.py)

# A build folder of its own, since an object that was built with warnings must not count as checked.
lint-c: setup
	@$(MAKE) --silent --keep-going --output-sync $(PARALLEL) BUILD=$(BUILD)/lint \
	    CFLAGS='$(CFLAGS) -Werror' tidy

tidy: $(TIDY_STAMPS)

# The object is rebuilt whenever the file or one of its headers changes, so the check is too.
$(BUILD)/tidy/%.ok: $(BUILD)/obj/%.o .clang-tidy
	@echo clang-tidy $*.c
	@mkdir -p $(@D)
	clang-tidy --quiet $*.c -- $(LANGUAGE) $(CPPFLAGS) -fno-caret-diagnostics
	@touch $@

format: setup
	@clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format --quiet $(SOURCE_FOLDERS)
