# The test programs, `make test` and `make test-asan`. docs/testing.md describes them.
#
# `make test` makes test-builds, and then each of the targets in TEST_PARTS, side by side. So what
# two parts need is a prerequisite of test-builds.

CHECK_LIBS = $(shell pkg-config --libs check)
# These folders have programs of their own.
TEST_SOURCES := $(filter-out tests/unit/% tests/fuzz/% tests/soak/% tests/faults/%, \
    $(wildcard tests/*.c tests/*/*.c))
UNUSED_UNIT := tests/unit/$(if $(CUDA_INCLUDE),cuda_text_absent.c,cuda_text.c)
DAEMON_PARTS := $(call objects,$(filter-out daemon/main.c,$(DAEMON_SOURCES)))
UNIT_OBJECTS := $(call objects,$(filter-out $(UNUSED_UNIT),$(wildcard tests/unit/*.c))) \
    $(DAEMON_PARTS)

# Compiled kernels outlast a run, and the plain and sanitized runs share them.
GPUC_TEST_CACHE ?= $(abspath $(BUILD))/test-cache
SANITIZED = BUILD=$(BUILD)/asan SANITIZE=address,undefined GPUC_TEST_CACHE=$(GPUC_TEST_CACHE)
# Some sanitizers cannot start where the kernel scatters mappings as widely as recent ones do.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)
GPUC_TEST = GPUC_TEST_CACHE=$(GPUC_TEST_CACHE) $(BUILD)/bin/gpuc-test

C_PARTS := test-host test-devices test-kernels test-server test-unit
# The longest come first.
ORDERED_PARTS = test-devices test-kernels test-gpuctl test-host $(TEST_PARTS) test-server test-unit
# About half of what the devices compile.
KERNEL_SUITES := matmul reductions top_k

.PHONY: test test-asan test-builds test-programs test-programs-asan stress-programs \
    stress-programs-asan test-c test-gpuctl $(C_PARTS) $(C_PARTS:=-asan)

test: setup
	@echo "Building"
	@$(MAKE) --silent $(PARALLEL) test-builds
	@MAKE=$(MAKE) scripts/test-parts $(BUILD)/test-logs $(ORDERED_PARTS)

test-asan: setup
	@echo "Building"
	@$(MAKE) --silent $(PARALLEL) test-programs-asan
	@MAKE=$(MAKE) scripts/test-parts $(BUILD)/asan/test-logs $(C_PARTS:=-asan)

test-builds: all test-programs stress-programs-asan $(if $(PYTHON_IS_OLD),,python)
# Those of the soak and of the faults.
test-programs: stress-programs
test-programs $(C_PARTS): $(BUILD)/bin/gpuc-test $(BUILD)/bin/gpuc-unit

test-c: $(C_PARTS)

test-unit:
	$(BUILD)/bin/gpuc-unit

test-host test-server:
	$(GPUC_TEST) $(@:test-%=%)

test-devices:
	$(GPUC_TEST) -host -server $(KERNEL_SUITES:%=-%)

test-kernels:
	$(GPUC_TEST) -host $(KERNEL_SUITES)

# The builds share the radix sort, so this one makes it first.
$(addsuffix -asan,test-programs stress-programs $(C_PARTS)): | $(RADIX_OBJECT)
	$(MAKE) $(SANITIZED) $(@:-asan=)

test-gpuctl: setup all
	GPUC_BUILD=$(BUILD) GPUC_TEST_CACHE=$(GPUC_TEST_CACHE) $(VENV)/bin/pytest tests/gpuctl

$(BUILD)/bin/gpuc-test: $(call objects,$(TEST_SOURCES)) $(COMMON_OBJECTS) $(LIBGPUC) \
    | $(BUILD)/bin/gpucd
	$(LINK_CLIENT) $(CHECK_LIBS) -ljansson $(COMMON_LIBS)

$(BUILD)/bin/gpuc-unit: $(UNIT_OBJECTS) $(COMMON_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(CHECK_LIBS) $(DAEMON_LIBS)
