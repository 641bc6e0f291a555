# The GPU library's tests, on the test driver and on a real one. Included by the Makefile.

.PHONY: test-gpu

# The test driver is built against NVIDIA's own declarations.
CUDA_H_DIR := build/nvrtc/12.9/nvidia/cuda_runtime/include
NEEDS_CUDA_H := $(wildcard tests/gpu/driver/*.c) $(shell grep -l 'driver/control.h' tests/gpu/*.c) \
	tests/gpu/programs/against_cuda_h.c
$(call objects,$(NEEDS_CUDA_H)) $(addprefix tidy/,$(NEEDS_CUDA_H)): override CPPFLAGS += -isystem $(CUDA_H_DIR)
$(call objects,$(NEEDS_CUDA_H)) $(addprefix tidy/,$(NEEDS_CUDA_H)): | $(CUDA_H_DIR)/cuda.h

$(CUDA_H_DIR)/cuda.h:
	@.tools/setup wheels 12.9

$(TEST_DRIVER): $(call objects,tests/gpu/driver/*.c)
	$(call link,-shared -Xlinker -soname=$(@F) -z defs)

USE_GPU_LIBRARY = $(USE_LIBRARY) -lkiln-gpu
GPU_BASICS := $(call objects,client/gpu/driver.c) $(COMMON) $(BUILD)/lib/libkiln-gpu.so
GPU_HARNESS := $(call objects,$(addprefix tests/support/,direct_nvrtc.c compile.c harness.c runner.c files.c remove_tree.c))

$(BUILD)/tests/gpu: $(call objects,tests/gpu/*.c) $(GPU_HARNESS) $(GPU_BASICS) $(TEST_DRIVER)
	$(call link,$(USE_GPU_LIBRARY) $(USE_TEST_DRIVER) $(CHECK_LIBS) -lcjson)

$(BUILD)/tests/on-gpu: $(call objects,tests/gpu/helpers.c tests/gpu/results.c) $(GPU_HARNESS) $(GPU_BASICS)
	$(call link,$(USE_GPU_LIBRARY) $(CHECK_LIBS) -lcjson)

$(BUILD)/tests/find-gpu: $(call objects,tests/gpu/programs/find_gpu.c) $(BUILD)/lib/libkiln-gpu.so
	$(call link,$(USE_GPU_LIBRARY))

$(BUILD)/tests/launch-cost: $(call objects,tests/gpu/programs/launch_cost.c) $(GPU_BASICS)
	$(call link,$(USE_GPU_LIBRARY))

DEVICE_PROGRAMS := $(addprefix $(BUILD)/,tests/on-gpu tests/launch-cost examples/saxpy)
test-programs: $(BUILD)/tests/find-gpu $(DEVICE_PROGRAMS)

test-gpu:
	@.tools/setup install build check
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/tests/find-gpu $(DEVICE_PROGRAMS)
	@devices=$$($(BUILD)/tests/find-gpu) || { echo "test-gpu: skipped, since $$devices"; exit; }; \
		echo "$$devices"; $(WITH_NVRTC) $(BUILD)/tests/on-gpu && $(BUILD)/tests/launch-cost
