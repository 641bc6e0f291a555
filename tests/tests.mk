# Tests, benchmarks and checks. Included by the Makefile.

# Tests run against the NVRTC that the machine has, and against these, which differ from each
# other in how they reach files.
TEST_NVRTC_VERSIONS := 12.0 12.9 13.5
# The oldest SQLite that Kiln supports, and the release before it.
OLDEST_SQLITE := 3.34.0
REFUSED_SQLITE := 3.33.0
# Those of RHEL 8, RHEL 9 and Ubuntu 22.04.
OLD_LIBCURLS := 7.61.1 7.76.1 7.81.0
SANITIZERS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

CHECK_LIBS = $(shell pkg-config --libs check)
TEST_PATHS = -DTEST_BUILD='"$(abspath $(BUILD))"' -DTEST_SOURCE='"$(CURDIR)"' \
	-DTEST_CC='"$(CC)"' -DTEST_CFLAGS='"$(CFLAGS)"' -DTEST_OLD_LIBCURLS='"$(OLD_LIBCURLS)"'
SUPPORT := $(call objects,tests/support/*.c) $(call objects,client/cli/equivalence/ptx_normal.c)
FAKES := $(addprefix $(BUILD)/tests/fakes/,libnvrtc.so.13 libnvrtc-builtins.so.13.0 libcuda.so.1 flaky-fs.so \
	network-fs.so slow-fs)

# A program that links the test driver gets it when it opens libcuda.so.1.
TEST_DRIVER := $(BUILD)/tests/driver/libcuda.so.1
USE_TEST_DRIVER = -Wl,--push-state,--no-as-needed $(TEST_DRIVER) -Wl,--pop-state,-rpath,'$$ORIGIN/driver'

# In a directory of its own, since a program that searched fakes/ would find the fake NVRTC too.
NO_GPU_DRIVER := $(BUILD)/tests/no-gpu/libcuda.so.1

TEST_PROGRAMS := $(addprefix $(BUILD)/tests/,unit gpu sweeps system clients static-client) $(FAKES) $(NO_GPU_DRIVER)

.PHONY: test test-long test-sqlite test-clients test-install test-wheel test-programs sanitize bench lint format tidy

$(BUILD)/obj/tests/%.o: override CPPFLAGS += $(TEST_PATHS)

$(BUILD)/tests/unit: $(call objects,tests/unit/*.c $(addprefix tests/support/,runner.c files.c remove_tree.c) tests/fuzz/sample.c) \
		$(call objects,daemon/sched/job.c daemon/sched/fairness.c daemon/sched/pch_server.c \
			daemon/ahead/forecast.c daemon/ahead/known_files.c daemon/os/store_location.c client/cli/timeline.c) $(COMMON)
	$(call link,$(CHECK_LIBS) $(CACHE_LIBS))

EQUIVALENCE_OBJECTS := $(call objects_under,client/cli/equivalence)
$(BUILD)/tests/system: $(call objects,tests/system/*.c tests/system/*/*.c) $(EQUIVALENCE_OBJECTS) $(SUPPORT) $(COMMON) \
		$(BUILD)/lib/libkiln.so
	$(call link,$(USE_LIBRARY) $(CHECK_LIBS) -lcjson $(CACHE_LIBS))

# With the library's own objects, since the linker cannot wrap the calls of a shared one.
WRAPPED = $(shell sed -n 's/^WRAP.[^,]*, \([^,]*\),.*/-Wl,--wrap=\1/p' tests/sweeps/wrappers.c)
$(BUILD)/tests/sweeps: $(call objects,tests/sweeps/*.c) $(SUPPORT) $(LIBRARY_OBJECTS) \
		$(call objects,client/gpu/*.c) $(COMMON) $(TEST_DRIVER)
	$(call link,$(WRAPPED) $(USE_TEST_DRIVER) $(CHECK_LIBS) -lcjson $(CACHE_LIBS))

# How C programs are linked is part of both, so that the sanitizers see it too.
$(BUILD)/tests/clients: $(call objects,tests/clients/*.c tests/system/dropin/interposition.c) $(SUPPORT) $(COMMON) $(BUILD)/lib/libkiln.so
	$(call link,$(USE_LIBRARY) $(CHECK_LIBS) -lcjson)

$(BUILD)/tests/static-client: $(call objects,tests/support/programs/static_client.c) $(BUILD)/lib/libkiln.a
	$(call link,)

$(BUILD)/tests/fakes/libnvrtc.so.13 $(BUILD)/tests/fakes/libnvrtc-builtins.so.13.0: tests/support/programs/fake_nvrtc.c
	$(call link,-D_GNU_SOURCE -shared -fPIC -fno-sanitize=all -Xlinker --build-id -Xlinker -soname=$(@F))

$(BUILD)/tests/fakes/libcuda.so.1: tests/support/programs/fake_driver.c
	$(call link,-shared -fPIC)

$(NO_GPU_DRIVER): tests/support/programs/no_gpu_driver.c
	$(call link,-shared -fPIC -fno-sanitize=all -Xlinker -soname=$(@F))

$(BUILD)/tests/fakes/%-fs.so: tests/support/programs/%_fs.c
	$(call link,-D_GNU_SOURCE -U_FORTIFY_SOURCE $(WARNINGS) -shared -fPIC -fno-sanitize=all)

$(BUILD)/tests/fakes/slow-fs: tests/support/programs/slow_fs.c
	$(call link,-D_GNU_SOURCE $(WARNINGS) -fno-sanitize=all -lfuse3)

$(BUILD)/tests/bench: $(call objects,tests/bench/*.c $(addprefix tests/support/,direct_nvrtc.c servers.c remove_tree.c)) \
		$(EQUIVALENCE_OBJECTS) $(LIBRARY_OBJECTS) $(COMMON)
	$(call link,-lcjson $(CACHE_LIBS))

# The Python module takes the nearest tree of Kiln above it.
$(BUILD)/python:
	@mkdir -p $(@D)
	@ln -s '$(CURDIR)/client/python' $@

test-programs: all $(TEST_PROGRAMS) $(BUILD)/tests/bench $(EXAMPLE_PROGRAMS)

# A program that runs no test fails, so CK_RUN_SUITE and CK_RUN_CASE choose among programs too.
chosen_files = $(addsuffix /$(or $(CK_RUN_SUITE),*).c,tests/$1 tests/$1/*)
has_chosen = $(shell grep -ls '^TEST[A-Z_]*.$(CK_RUN_CASE)' $(call chosen_files,$1))
CHOSEN_PROGRAMS = $(or $(strip $(foreach each,unit gpu sweeps system,$(if $(call has_chosen,$(each)),$(each)))),unit)

test:
	@.tools/setup install build test
	@.tools/setup wheels $(TEST_NVRTC_VERSIONS)
	@.tools/setup seaweedfs
	@.tools/setup sysroot
	@.tools/setup sqlite $(OLDEST_SQLITE) $(REFUSED_SQLITE)
	@.tools/setup libcurl $(OLD_LIBCURLS)
	@$(MAKE) $(SUBMAKE_FLAGS) test-programs
	@$(WITH_NVRTC) for program in $(CHOSEN_PROGRAMS); do $(BUILD)/tests/$$program || exit; done

# The rounds and repetitions that `make test` leaves out. LONG_PROGRAMS works as CHOSEN_PROGRAMS does.
has_chosen_long = $(shell grep -lsE '^TEST_(LONG|SPLIT).$(CK_RUN_CASE)' $(call chosen_files,$1))
LONG_PROGRAMS = $(or $(strip $(foreach each,system gpu sweeps,$(if $(call has_chosen_long,$(each)),$(each)))),system)
test-long:
	@.tools/setup install long
	@.tools/setup nvcc
	@KILN_TEST_LONG=1 $(MAKE) --no-print-directory test CHOSEN_PROGRAMS='$(LONG_PROGRAMS)'

# Between them, these suites run each SQL statement. With KILN_TEST_SQLITE, a test fails if its daemon
# has loaded another version.
SQLITE_SUITES := bundles disk_failures format_versions ls_show named_programs rm_gc_pin storage verify \
	tour warm stats_top why
test-sqlite:
	@.tools/setup install build test
	@.tools/setup wheels $(TEST_NVRTC_VERSIONS)
	@CI=true .tools/setup sqlite $(OLDEST_SQLITE)
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/tests/unit $(BUILD)/tests/system $(FAKES)
	@$(WITH_NVRTC) export KILN_TEST_SQLITE=$(OLDEST_SQLITE) \
		LD_LIBRARY_PATH=$(CURDIR)/build/sqlite/$(OLDEST_SQLITE)/lib && $(BUILD)/tests/unit && \
		$(BUILD)/tests/system $(SQLITE_SUITES)

# These tests compute and never wait, so more of them than cores would only bring each nearer its timeout.
test-clients:
	@.tools/setup install build test
	@.tools/setup wheels $(TEST_NVRTC_VERSIONS)
	@.tools/setup clients cupy14 cupy13 cuda-python
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/tests/clients $(BUILD)/python $(FAKES) $(NO_GPU_DRIVER)
	@$(WITH_NVRTC) KILN_TEST_JOBS=$${KILN_TEST_JOBS:-$(JOBS)} $(BUILD)/tests/clients

test-install:
	@.tools/setup install build test deb cmake manuals
	@$(MAKE) $(SUBMAKE_FLAGS) all $(TEST_DRIVER)
	@$(WITH_NVRTC) tests/install.sh
	@$(MAKE) --no-print-directory test-wheel

test-wheel:
	@.tools/setup install build test cmake wheel
	@.tools/setup wheels 12.9
	@.tools/setup clients cupy14
	@.tools/setup tools auditwheel jupyter
	@$(MAKE) $(SUBMAKE_FLAGS) all wheel
	@.tools/setup python
	@tests/wheel/run

ifneq ($(findstring -fsanitize=address,$(CFLAGS)),)
$(BUILD)/lib/kiln/kiln-worker: $(call objects,tests/support/programs/asan_worker.c)
endif

sanitize:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZERS)' test

bench:
	@.tools/setup install build bench
	@.tools/setup wheels 13.5
	@.tools/setup clients cupy14 cuda-python
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/tests/bench $(BUILD)/tests/fakes/slow-fs $(NO_GPU_DRIVER) $(filter wheel,$(ONLY))
	@$(WITH_NVRTC) $(BUILD)/tests/bench $(ONLY)

SOURCE_DIRS := base proto runner cache daemon client tests
C_FILES = $(shell find $(SOURCE_DIRS) -name '*.[ch]' -o -name '*.[ch]pp')
TIDY_TARGETS := $(addprefix tidy/,$(shell find $(SOURCE_DIRS) -name '*.c' -o -name '*.cpp'))

# A directory that only ever gets builds with WERROR=-Werror.
LINT_BUILD ?= $(BUILD)/lint

lint:
	@.tools/setup install build test lint
	@clang-format --dry-run --Werror $(C_FILES)
	shellcheck client/package/maintain .ci/run .tools/setup .tools/check-tree .tools/check-calls \
		tests/install.sh tests/cmake.sh tests/manuals.sh tests/wheel/run client/package/bundle-libraries
	shellcheck $(addprefix tests/fixtures/format-1/,make libraries requests make-links link-requests) \
		tests/fixtures/format-2/make
	shellcheck docs/man/generate
	shellcheck --shell bash client/package/kiln.bash
	.tools/check-tree
	@$(MAKE) $(SUBMAKE_FLAGS) BUILD=$(LINT_BUILD) WERROR=-Werror test-programs check-docs
	.tools/check-calls $(LINT_BUILD)/obj
	@$(MAKE) $(SUBMAKE_FLAGS) tidy

tidy: $(TIDY_TARGETS)

# In place of the header that kiln_embed writes in the example's own build.
tidy/client/examples/library/vecops.cpp: $(BUILD)/tidy/kernels.h
$(BUILD)/tidy/kernels.h:
	@mkdir -p $(@D)
	@printf '#include <kiln.h>\nextern const kiln_source kernels_axpy, kernels_sum;\n' >$@

tidy/%.cpp: LANGUAGE = -std=c++17 -iquote . -iquote $(BUILD)/tidy -Iclient/include
tidy/%:
	@echo "tidy $*"
	@report=$$(clang-tidy --quiet $* -- $(LANGUAGE) $(TEST_PATHS) 2>&1) || { echo "$$report"; exit 1; }

format:
	@clang-format -i $(C_FILES)
