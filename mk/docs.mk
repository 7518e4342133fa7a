# make docs rewrites the generated part of docs/operations.md, and make lint fails if it is stale.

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
