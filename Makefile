# make               build into build/; installs nothing
# make demo          set up what is missing, then compile the example kernels and show the times
# make test          set up what is missing, then run the tests
# make test-clients  the tests with CuPy and cuda-python, which it fetches into build/
# make sanitize      the tests again, under AddressSanitizer and UndefinedBehaviorSanitizer
# make bench         measure hits, misses and memory against their floors
# make bench-clients measure CuPy with and without `kiln run`
# make lint          check format (`make format` fixes it), clang-tidy, warnings and scripts

BUILD ?= build
CFLAGS ?= -O2 -g
OBJCOPY ?= objcopy
JOBS := $(shell nproc)
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wvla
LANGUAGE = -std=c11 -D_GNU_SOURCE -iquote . -Iclient/include -DKILN_PREFIX='"$(abspath $(BUILD))"' $(CPPFLAGS)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fPIC -fvisibility=hidden -ffunction-sections \
	-fdata-sections $(CFLAGS)
LINK = $(CC) $(CFLAGS) -Wl,--gc-sections -Wl,--as-needed $(LDFLAGS) -o $@

objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(wildcard $1)))

# An archive, so that each program takes only the modules that it uses.
COMMON := $(BUILD)/obj/common.a
CACHE_LIBS := -lsqlite3 -lzstd -lsodium
LIBRARY_OBJECTS := $(call objects,client/lib/*.c)

PRODUCTS := $(addprefix $(BUILD)/,bin/kiln bin/kilnd lib/kiln/kiln-worker lib/libkiln.so lib/libkiln.a \
	lib/kiln/libkiln-dropin.so)

.PHONY: all packages demo clean
.DELETE_ON_ERROR:

all: $(PRODUCTS)

packages:
	@.tools/setup check build

$(BUILD)/obj/%.o: %.c Makefile | packages
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(COMPILE) -MMD -MP -c $< -o $@

$(BUILD)/obj/%.o: %.S Makefile | packages
	@mkdir -p $(@D)
	@echo "as $<"
	@$(COMPILE) -MMD -MP -c $< -o $@

$(COMMON): $(call objects,base/*.c proto/*.c cache/*.c)
	@rm -f $@
	@$(AR) rcs $@ $^

# $(call link,EXTRA FLAGS)
define link
@mkdir -p $(@D)
@echo "ld $@"
@$(LINK) $(filter %.c %.o %.a,$^) $1 -pthread
endef

$(BUILD)/bin/kiln: $(call objects,client/cli/*.c) $(LIBRARY_OBJECTS) $(COMMON)
	$(call link,-lcjson)

$(BUILD)/bin/kilnd: $(call objects,daemon/*.c) $(COMMON)
	$(call link,-luv -lcjson $(CACHE_LIBS))

# -rdynamic lets NVRTC bind to the worker's own file calls.
$(BUILD)/lib/kiln/kiln-worker: $(call objects,daemon/worker/*.c daemon/work.c) $(COMMON)
	$(call link,-rdynamic -lsodium)

# It is never unloaded, because fork handlers and results may outlive a dlclose.
$(BUILD)/lib/libkiln.so: $(LIBRARY_OBJECTS) $(COMMON)
	$(call link,-shared -Xlinker -soname=libkiln.so -z nodelete -z defs)

$(BUILD)/lib/kiln/libkiln-dropin.so: $(call objects,client/dropin/*.[cS]) $(LIBRARY_OBJECTS) $(COMMON) \
		client/dropin/exports.map
	$(call link,-shared -Xlinker -soname=$(@F) -z defs -Xlinker --version-script=client/dropin/exports.map)

# One object with only kiln_* global, so that internal names cannot clash with a program's.
$(BUILD)/lib/libkiln.a: $(LIBRARY_OBJECTS) $(COMMON)
	@mkdir -p $(@D)
	@echo "ar $@"
	@$(LD) -r -o $(BUILD)/obj/kiln.o $^
	@$(OBJCOPY) --localize-hidden $(BUILD)/obj/kiln.o
	@rm -f $@
	@$(AR) rcs $@ $(BUILD)/obj/kiln.o

# Examples, tests and benchmarks use the shared library, as other programs do.
USE_LIBRARY = -L$(BUILD)/lib -lkiln -Wl,-rpath,'$$ORIGIN/../lib'

$(BUILD)/examples/demo: $(call objects,client/examples/demo.c) $(BUILD)/lib/libkiln.so
	$(call link,$(USE_LIBRARY))

WITH_NVRTC = KILN_NVRTC=$$(.tools/setup nvrtc $(BUILD)/bin/kiln) && export KILN_NVRTC &&

demo:
	@.tools/setup install build
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/examples/demo
	@$(WITH_NVRTC) $(BUILD)/examples/demo client/examples/kernels

clean:
	rm -rf $(BUILD)

include tests/tests.mk

-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d $(BUILD)/obj/*/*/*/*.d)
