# make docs         rewrites the generated part of docs/operations.md; make lint fails if it is stale
# make test-docs    runs the code samples of the README and the docs

OPERATIONS_PAGE := docs/operations.md

.PHONY: docs lint-docs
docs: $(BUILD)/operations.md
	cp $< $(OPERATIONS_PAGE)

lint: lint-docs
lint-docs: $(BUILD)/operations.md
	@diff -u $(OPERATIONS_PAGE) $< || { echo "$(OPERATIONS_PAGE) is stale: run make docs"; exit 1; }

$(BUILD)/operations.md: $(OPERATIONS_PAGE) $(BUILD)/bin/list-operations
	@sed '/^<!-- make docs/q' $< > $@
	@$(BUILD)/bin/list-operations >> $@

$(BUILD)/bin/list-operations: $(COMMON_OBJECTS) $(LIBGPUC) \
    $(call objects,$(addprefix tests/reference/,tools/list_operations.c scalar.c number.c))
	$(LINK_CLIENT) $(CHECK_LIBS) $(COMMON_LIBS)

# ---- The samples ----

SAMPLES := $(BUILD)/samples
SAMPLE_OBJECTS := $(call objects,$(wildcard tests/docs/fragments/*.c))

# Its callers have made `setup`. Asking for it here would fetch tools again for each build folder.
$(SAMPLES)/extracted: tests/docs/code_blocks.py README.md $(wildcard docs/*.md)
	$(VENV)/bin/python $< $(@D)
	@touch $@

$(SAMPLE_OBJECTS): $(SAMPLES)/extracted
$(SAMPLE_OBJECTS) $(SAMPLE_OBJECTS:$(BUILD)/obj/%.o=$(BUILD)/tidy/%.ok): \
    private LANGUAGE += -I$(SAMPLES)
# Fortified as on Ubuntu, where ignoring the result of write or setuid is a warning.
$(SAMPLE_OBJECTS): private FILE_FLAGS := -Werror -O1 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2

$(BUILD)/bin/gpuc-docs: $(SAMPLE_OBJECTS) $(COMMON_OBJECTS) $(LIBGPUC) \
    $(call objects,$(wildcard tests/support/*.c tests/reference/*.c)) | $(BUILD)/bin/gpucd
	$(LINK_CLIENT) $(CHECK_LIBS) -ljansson $(COMMON_LIBS)

.PHONY: test-docs docs-programs
docs-programs: all $(addprefix $(BUILD)/bin/,gpuc-docs gpuc-test gpuc-soak) \
    $(if $(CUDA_INCLUDE),$(BUILD)/mock/libcuda.so.1)
test-builds: docs-programs

test-docs: setup
	$(MAKE) $(PARALLEL) docs-programs $(if $(PYTHON_IS_OLD),,python)
	$(BUILD)/bin/gpuc-docs $(dir $(MOCK_CUDA))
	GPUC_BUILD=$(BUILD) GPUC_TEST_CACHE=$(GPUC_TEST_CACHE) $(VENV)/bin/pytest tests/docs

TEST_PARTS += test-docs
