# A folder that runs anywhere with the same or a newer libc, however it is moved.

PACKED_PROGRAMS = $(addprefix $(BUILD)/bin/,gpucd gpuctl gpuc-test gpuc-unit gpuc-bench) $(EXAMPLES)

.PHONY: pack
pack: setup-tools all test-programs $(BUILD)/bin/gpuc-bench $(EXAMPLES)
	scripts/pack $(BUILD)/pack $(PACKED_PROGRAMS)
	cp --parents --recursive bench/*.py docs/ecosystem.md examples/*.py \
	    scripts/demo tests/gpuctl tests/python tests/service tests/support/*.py $(BUILD)/pack
	$(if $(PYTHON_IS_OLD),,$(MAKE) python && cp --recursive $(BUILD)/python $(BUILD)/pack)
	find $(BUILD)/pack -name __pycache__ -prune -exec rm -r {} +
	@echo "Packed $$(du --summarize --human-readable $(BUILD)/pack | cut -f1) into $(BUILD)/pack"
