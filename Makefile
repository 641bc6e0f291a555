# make               build into build/; installs nothing
# make WITHOUT='hiredis curl'  the same, without the remote backends that need these
# make install       install under PREFIX (/usr/local), within DESTDIR; `make uninstall` undoes it
# make dist, deb     write a source tarball, or a Debian package, into build/
# make wheel         write a wheel and a tarball that need only glibc 2.28, into build/
# make demo          set up what is missing, then compile the example kernels and show the times
# make test          set up what is missing, then run the tests
# make test-long     the repetitions that `make test` shortens, at their full length
# make test-sqlite   the store's tests again, on the oldest SQLite that Kiln supports
# make test-clients  the tests with CuPy and cuda-python, which it fetches into build/
# make test-install  build the examples against a tarball, a package and a clone; then test-wheel
# make test-wheel    install the wheel with pip and use it, here and on glibc 2.28
# make test-gpu      the tests that need a GPU; skipped without one
# make sanitize      the tests again, under AddressSanitizer and UndefinedBehaviorSanitizer
# make tsan          the tests that have threads, under ThreadSanitizer; ONLY='queue' picks suites
# make fuzz          fuzz every decoder briefly, or each for FUZZ_SECONDS; ONLY='bundle_rows' picks
# make soak          10,000 mixed requests, after which memory and descriptors must be flat
# make bench         measure Kiln against its peers and floors; ONLY='hits load' picks sections
# make docs          rewrite the reference pages of commands and settings from the help
# make lint          check format (`make format` fixes it), clang-tidy, warnings and scripts

BUILD ?= build
CFLAGS ?= -O2 -g
NM ?= nm
OBJCOPY ?= objcopy
VERSION := $(shell sed -n 's/^.define KILN_RELEASE "\(.*\)"/\1/p' base/common.h)
SONAME := libkiln.so.1
GPU_SONAME := libkiln-gpu.so.1
JOBS := $(shell nproc)
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
# Where a program that links the static library looks for kilnd.
STATIC_PREFIX = $(abspath $(BUILD))
LANGUAGE = -std=c11 -D_GNU_SOURCE -iquote . -Iclient/include -DKILN_PREFIX='"$(STATIC_PREFIX)"' $(CPPFLAGS)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fPIC -fvisibility=hidden -ffunction-sections \
	-fdata-sections $(CFLAGS)
LINK = $(CC) $(CFLAGS) -Wl,--gc-sections -Wl,--as-needed $(LDFLAGS) -o $@

objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(wildcard $1)))
# $(call objects_under,DIRECTORIES) takes their subdirectories too.
objects_under = $(call objects,$(sort $(shell find $1 -name '*.[cS]')))

# An archive, so that each program takes only the modules that it uses.
COMMON := $(BUILD)/obj/common.a
CACHE_LIBS := -lsqlite3 -lzstd -lsodium
# Before glibc 2.34 these are libraries of their own.
LIBC_PARTS := -pthread -ldl -lm
LIBRARY_OBJECTS := $(call objects_under,client/lib)
WORKER_OBJECTS := $(call objects_under,daemon/worker)

PRODUCTS := $(addprefix $(BUILD)/,bin/kiln bin/kilnd lib/kiln/kiln-worker lib/libkiln.so lib/libkiln.a \
	lib/kiln/libkiln-dropin.so lib/libkiln-gpu.so)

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

DEVICE_DIRS := client/device $(addprefix client/device/,kiln kiln_std sys)
DEVICE_HEADERS := $(sort $(filter-out $(DEVICE_DIRS),$(wildcard $(DEVICE_DIRS:=/*))))
$(BUILD)/obj/client/lib/files/device_header_table.o: $(DEVICE_DIRS) $(DEVICE_HEADERS)
$(BUILD)/obj/client/lib/files/device_header_table.o: override CPPFLAGS += \
	-DDEVICE_HEADERS='$(DEVICE_HEADERS:client/device/%=%)'

# These are built again when WITHOUT changes, or a library's headers come or go.
REMOTE_OBJECTS := $(call objects_under,cache/remote)
OPTIONAL_FLAGS := $(addprefix -DWITHOUT_,$(WITHOUT))
$(REMOTE_OBJECTS): $(BUILD)/obj/optional.txt
$(REMOTE_OBJECTS): override CPPFLAGS += $(OPTIONAL_FLAGS)

$(BUILD)/obj/optional.txt: packages
	@mkdir -p $(@D)
	@found=$$($(CC) $(LANGUAGE) $(OPTIONAL_FLAGS) -E -dM cache/remote/common/backend.h | sed -n '/define HAS_/p' | sort); \
		[ -e $@ ] && [ "$$found" = "$$(cat $@)" ] || echo "$$found" >$@

$(COMMON): $(call objects_under,base proto runner cache)
	@rm -f $@
	@$(AR) rcs $@ $^

# $(call link,EXTRA FLAGS)
define link
@mkdir -p $(@D)
@echo "ld $@"
@$(LINK) $(filter %.c %.o %.a,$^) $1 $(LIBC_PARTS)
endef

$(BUILD)/bin/kiln: $(call objects_under,client/cli) $(LIBRARY_OBJECTS) $(COMMON)
	$(call link,-lcjson -lsodium)

$(BUILD)/bin/kilnd: $(filter-out $(WORKER_OBJECTS),$(call objects_under,daemon)) \
		$(call objects,daemon/worker/protocol.c) $(COMMON)
	$(call link,-luv -lcjson $(CACHE_LIBS))

# -rdynamic lets NVRTC bind to the worker's own file calls.
$(BUILD)/lib/kiln/kiln-worker: $(WORKER_OBJECTS) $(COMMON)
	$(call link,-rdynamic -lsodium -lxxhash)

# It is never unloaded, because fork handlers and results may outlive a dlclose.
$(BUILD)/lib/$(SONAME): $(LIBRARY_OBJECTS) $(COMMON)
	$(call link,-shared -Xlinker -soname=$(SONAME) -z nodelete -z defs)

# It shares a few of libkiln's modules, none of which has state, and finds libkiln beside itself.
$(BUILD)/lib/$(GPU_SONAME): $(call objects,client/gpu/*.c client/lib/public.c) $(COMMON) \
		$(BUILD)/lib/libkiln.so client/gpu/exports.map
	$(call link,-shared -Xlinker -soname=$(GPU_SONAME) -z nodelete -z defs -L$(@D) -lkiln \
		-Xlinker -rpath='$$ORIGIN' -Xlinker --version-script=client/gpu/exports.map)

$(BUILD)/lib/libkiln.so $(BUILD)/lib/libkiln-gpu.so: %: %.1
	@ln -sfn $(<F) $@

# The drop-in must load whatever C library a program has: see client/dropin/interpose/libc.h. So its
# imports are made weak, its constructors are moved, and it is linked to an empty libc.
DROPIN_OBJECT := $(BUILD)/obj/dropin/whole.o
$(DROPIN_OBJECT): $(call objects_under,client/dropin) $(LIBRARY_OBJECTS) $(COMMON)
	@mkdir -p $(@D)
	@$(LD) -r --unique -o $@ $^ $$($(CC) $(CFLAGS) -print-file-name=libc_nonshared.a) \
		$$($(CC) -print-libgcc-file-name)
	@$(NM) --undefined-only $@ | awk '{ print $$2 }' >$(@D)/imports.txt
	@$(OBJCOPY) --weaken-symbols $(@D)/imports.txt --rename-section .init_array=dropin_constructors $@
	@$(CC) -shared -nostdlib -Xlinker -soname=libc.so.6 -x c /dev/null -o $(@D)/libc.so

# The empty libc must come before any directory in LDFLAGS. Packed relocations would need glibc 2.36.
$(BUILD)/lib/kiln/libkiln-dropin.so: private override CC += -L$(<D)
$(BUILD)/lib/kiln/libkiln-dropin.so: private LIBC_PARTS :=
$(BUILD)/lib/kiln/libkiln-dropin.so: $(DROPIN_OBJECT) client/dropin/exports/exports.map
	$(call link,-shared -Xlinker -soname=$(@F) -Xlinker --version-script=$(word 2,$^) -z now \
		$(if $(findstring pack-relative-relocs,$(LDFLAGS)),-z nopack-relative-relocs) -Xlinker --no-as-needed)

# $(call archive,LIBRARY,INPUTS): one object with only kiln_* global, so that internal names cannot
# clash with a program's.
archive = $(LD) -r -o $1.o $2 && $(OBJCOPY) --localize-hidden $1.o && rm -f $1 && $(AR) rcs $1 $1.o && rm $1.o

$(BUILD)/lib/libkiln.a: $(LIBRARY_OBJECTS) $(COMMON)
	@mkdir -p $(@D)
	@echo "ar $@"
	@$(call archive,$@,$^)

# Examples, tests and benchmarks use the shared library, as other programs do.
USE_LIBRARY = -L$(BUILD)/lib -lkiln -Wl,-rpath,'$$ORIGIN/../lib'

EXAMPLE_PROGRAMS := $(addprefix $(BUILD)/examples/,demo hello semiring)
$(EXAMPLE_PROGRAMS): $(BUILD)/examples/%: $(BUILD)/obj/client/examples/%.o $(BUILD)/lib/libkiln.so
	$(call link,$(USE_LIBRARY))

$(BUILD)/examples/saxpy: $(BUILD)/obj/client/examples/saxpy.o $(BUILD)/lib/libkiln-gpu.so
	$(call link,$(USE_LIBRARY) -lkiln-gpu)

WITH_NVRTC = KILN_NVRTC=$$(.tools/setup nvrtc $(BUILD)/bin/kiln) && export KILN_NVRTC &&

demo:
	@.tools/setup install build
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/examples/demo
	@$(WITH_NVRTC) $(BUILD)/examples/demo client/examples/kernels

clean:
	rm -rf $(BUILD)

include client/package/package.mk
include client/package/wheel.mk
include tests/tests.mk
include tests/gpu/gpu.mk
include tests/fuzz/fuzz.mk

-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d $(BUILD)/obj/*/*/*/*.d \
	$(BUILD)/obj/*/*/*/*/*.d)
include tests/soak/soak.mk
