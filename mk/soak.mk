# gpucd-fatal, the daemon whose devices can be made to fail for good.

FATAL_WRAPPED := host_discover cuda_discover opencl_discover clFinish

$(BUILD)/bin/gpucd-fatal: $(call objects,tests/soak/fatal/device.c $(DAEMON_SOURCES)) \
    $(COMMON_OBJECTS) $(FORMAT_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $(FATAL_WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/bin/gpuc-test: | $(BUILD)/bin/gpucd-fatal

PACKED_PROGRAMS += $(BUILD)/bin/gpucd-fatal
