# make soak         1,000 publishes cut short, then 20 minutes of clients beside rogues
# make test-soak    a few seconds of the same clients, plain and under sanitizers
#
# SOAK_OPTIONS='--device cuda:0 --seconds 180' replaces the options of gpuc-soak.

SOAK_OPTIONS ?= --seconds 1200 --events 10000
QUICK_SOAK := --seconds 0 --events 88 --rounds 2

.PHONY: soak test-soak test-soak-asan
soak: setup
	$(MAKE) $(PARALLEL) all test-programs
	GPUC_TEST_CUTS=1000 $(GPUC_TEST) names
	GPUC_TEST_CACHE=$(GPUC_TEST_CACHE) $(BUILD)/bin/gpuc-soak $(SOAK_OPTIONS)

TEST_PARTS += test-soak test-soak-asan
stress-programs: $(BUILD)/bin/gpuc-soak

test-soak: $(BUILD)/bin/gpuc-soak
	$(BUILD)/bin/gpuc-soak $(QUICK_SOAK)

test-soak-asan:
	$(MAKE) $(SANITIZED) test-soak

$(BUILD)/bin/gpuc-soak: \
    $(call objects,$(wildcard tests/soak/*.c) tests/support/daemon.c tests/support/report.c) \
    $(LIBGPUC) | $(BUILD)/bin/gpucd
	$(LINK_CLIENT) $(CHECK_LIBS) -ljansson

# The daemon whose devices can be made to fail for good.
FATAL_WRAPPED := host_discover cuda_discover opencl_discover clFinish

$(BUILD)/bin/gpucd-fatal: $(call objects,tests/soak/fatal/device.c $(DAEMON_SOURCES)) \
    $(COMMON_OBJECTS) $(FORMAT_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $(FATAL_WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/bin/gpuc-test: | $(BUILD)/bin/gpucd-fatal

PACKED_PROGRAMS += $(addprefix $(BUILD)/bin/,gpucd-fatal gpuc-soak)
