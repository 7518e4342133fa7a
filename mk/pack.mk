# A folder that runs anywhere with the same or a newer libc, however it is moved.

PACKED_PROGRAMS = $(addprefix $(BUILD)/bin/,gpucd gpuctl gpuc-test gpuc-unit gpuc-bench) $(EXAMPLES)

.PHONY: pack
pack: setup-tools all test-programs $(BUILD)/bin/gpuc-bench $(EXAMPLES)
	scripts/pack $(BUILD)/pack $(PACKED_PROGRAMS)
