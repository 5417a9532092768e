# The scanner, the parser and the standard library's text.

GENERATED := $(patsubst %,$(BUILD)/gen/%.c,$(basename $(wildcard lang/lexer.l lang/parser.y)))
GENERATED_OBJECTS := $(patsubst $(BUILD)/gen/%.c,$(BUILD)/obj/gen/%.o,$(GENERATED))
LANG_OBJECTS := $(call objects_of,$(wildcard lang/*.c)) $(GENERATED_OBJECTS) \
    $(BUILD)/obj/gen/lang/std.o
OBJECTS += $(LANG_OBJECTS)

# $(call embed,FILE,SYMBOL) is the recipe of an object that holds the file.
embed = $(CC) -DEMBED_FILE='"$(1)"' -DEMBED_NAME=$(2) -DEMBED_SIZE=$(2)_size -c lang/embed.S -o $@

$(BUILD)/gen/%.c $(BUILD)/gen/%.h: %.y | prerequisites
	$(call step,BISON)
	$(Q)bison -Wall -Werror=conflicts-sr,conflicts-rr --defines=$(BUILD)/gen/$*.h \
	    -o $(BUILD)/gen/$*.c $<

$(BUILD)/gen/%.c $(BUILD)/gen/%.h: %.l | prerequisites
	$(call step,FLEX)
	$(Q)flex --header-file=$(BUILD)/gen/$*.h -o $(BUILD)/gen/$*.c $<

$(LANG_OBJECTS): | $(GENERATED)

$(GENERATED_OBJECTS): $(BUILD)/obj/gen/%.o: $(BUILD)/gen/%.c
	$(call step,CC)
	$(Q)$(COMPILE) -Wno-unused-function -Wno-unused-parameter -Wno-sign-compare \
	    -Wno-unused-but-set-variable -c $< -o $@

$(BUILD)/gen/lang/std.tile: $(sort $(wildcard lang/std/*.tile)) $(wildcard lang/std)
	$(call step,CAT)
	$(Q)cat $(filter %.tile,$^) </dev/null >$@

$(BUILD)/obj/gen/lang/std.o: $(BUILD)/gen/lang/std.tile lang/embed.S
	$(call step,EMBED)
	$(Q)$(call embed,$<,lang_std_source)

# The extension for VS Code, which is a zip file.
.PHONY: vscode
vscode:
	rm -rf $(BUILD)/vscode && mkdir -p $(BUILD)/vscode/extension
	cp lang/vscode/* lang/tile.tmLanguage.json $(BUILD)/vscode/extension
	cd $(BUILD)/vscode/extension && npm install --no-package-lock --no-bin-links
	python3 -m zipfile -c $(BUILD)/tile.vsix $(BUILD)/vscode/extension
