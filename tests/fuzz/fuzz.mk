# The fuzz targets, and ThreadSanitizer. Included by the Makefile.

FUZZ_TARGETS := $(shell sed -n 's/^FUZZ.\([a-z0-9_]*\),.*/\1/p' tests/fuzz/*.c)
FUZZ_OBJECTS := $(call objects,tests/fuzz/*.c)
FUZZ_CC ?= clang

.PHONY: fuzz fuzz-objects tsan tsan-suites

$(BUILD)/tests/fuzzer: $(FUZZ_OBJECTS) $(call objects,daemon/worker/protocol.c client/lib/link_code.c) $(EQUIVALENCE_OBJECTS) \
		$(call objects,$(addprefix client/gpu/,hostcall_server.c files.c parameters.c)) $(COMMON)
	$(call link,-fsanitize=fuzzer -lcjson $(CACHE_LIBS))

fuzz-objects: $(FUZZ_OBJECTS)
test-programs: fuzz-objects

fuzz:
	@.tools/setup install build remote fuzz
	@$(MAKE) $(SUBMAKE_FLAGS) BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) \
		CFLAGS='$(SANITIZERS) -fsanitize=fuzzer-no-link' $(addprefix fuzz/,$(or $(ONLY),$(FUZZ_TARGETS)))

# A short run starts from the seeds alone, so that it can be repeated. Long ones build on each other.
FUZZ_CORPUS = $(if $(FUZZ_SECONDS),kept,fresh)
FUZZ_EXTENT = $(if $(FUZZ_SECONDS),-max_total_time=$(FUZZ_SECONDS),-seed=1 -reload=0 -runs=$$runs)

# The limits are far above what any input needs. The largest allocation is a result's.
FUZZ_LIMITS := -max_len=8192 -timeout=60 -rss_limit_mb=3072 -malloc_limit_mb=769

fuzz/%: $(BUILD)/tests/fuzzer
	@rm -rf $(BUILD)/runs/$*/fresh && mkdir -p $(BUILD)/runs/$*/$(FUZZ_CORPUS)
	@cd $(BUILD)/runs/$* && runs=$$($(abspath $<) --target=$* --seeds=$(FUZZ_CORPUS)) && \
		$(abspath $<) --target=$* $(FUZZ_LIMITS) $(FUZZ_EXTENT) -artifact_prefix=$$PWD/ $(FUZZ_CORPUS) 2>log || \
		{ tail -n 60 log; echo "to try an input again: $< --target=$* FILE"; exit 1; }
	@printf '%-14s %s\n' $* "$$(sed -n 's/^#\([0-9]*\).DONE *cov: \([0-9]*\).*/\1 runs, \2 edges/p' $(BUILD)/runs/$*/log)"

TSAN_SUITES := concurrent_clients verify warm library queue link bundles protocol named_programs storage \
	compiler_failures stats_top rm_gc_pin remote_cache cluster client_settings s3_profiles shared_store uploads \
	compile_ahead installed_headers in_process own_settings host_calls buffers launch results
TSAN_WORKER := $(BUILD)/tsan/lib/kiln/kiln-worker

ifneq ($(filter -fsanitize=thread,$(CFLAGS)),)
$(BUILD)/bin/kilnd: $(call objects,tests/support/programs/tsan_close.c)
endif

# The worker is the ordinary one: NVRTC's heap for precompiled headers has a fixed address, which
# the sanitizer keeps for itself.
tsan:
	@.tools/setup install build test
	@.tools/setup wheels $(TEST_NVRTC_VERSIONS)
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@install -D $(BUILD)/lib/kiln/kiln-worker $(TSAN_WORKER)
	@$(WITH_NVRTC) $(MAKE) $(SUBMAKE_FLAGS) BUILD=$(BUILD)/tsan CFLAGS='-O1 -g -fsanitize=thread' \
		--old-file=$(TSAN_WORKER) tsan-suites

CHOSEN_TSAN_SUITES = $(or $(ONLY),$(TSAN_SUITES))
GPU_SUITES = $(basename $(notdir $(wildcard tests/gpu/*.c)))
# $(call run_suites,PROGRAM,SUITES). With no suites, the program would run all of them.
run_suites = $(if $(strip $2),$(BUILD)/tests/$1 $2)

tsan-suites: all $(TEST_PROGRAMS) $(BUILD)/examples/saxpy $(BUILD)/examples/hello
	@$(call run_suites,gpu,$(filter $(GPU_SUITES),$(CHOSEN_TSAN_SUITES)))
	@$(call run_suites,system,$(filter-out $(GPU_SUITES),$(CHOSEN_TSAN_SUITES)))
