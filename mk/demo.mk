EXAMPLES := $(patsubst examples/%.c,$(BUILD)/bin/gpuc-%,$(wildcard examples/*.c))

.PHONY: demo
demo: setup-build
	@echo "Building"
	@$(MAKE) --silent $(PARALLEL) all $(EXAMPLES)
	@scripts/demo $(BUILD)/bin

test-builds: $(EXAMPLES)

$(EXAMPLES): $(BUILD)/bin/gpuc-%: $(BUILD)/obj/examples/%.o $(LIBGPUC)
	$(LINK_CLIENT) -lm
