# The files that pip installs, and the wheel and tarball that hold them. Included by the Makefile.

.PHONY: wheel wheel-tree

# What `make install` gives, less the manuals, examples and units. A wheel can hold no symbolic link,
# so libkiln.so and libkiln-gpu.so are linker scripts. `pip uninstall` leaves a directory behind if it
# has only other directories in it, so the CMake files move into lib/kiln.
TREE := $(BUILD)/tree
wheel-tree:
	@rm -rf $(TREE) $(BUILD)/stage
	@$(MAKE) $(SUBMAKE_FLAGS) install PREFIX=/usr/local STATIC_PREFIX=/usr/local DESTDIR=$(BUILD)/stage
	@mv $(BUILD)/stage/usr/local $(TREE)
	@set -e; cd $(TREE); \
	mv lib/cmake/kiln lib/kiln/cmake; \
	rm -r share lib/systemd lib/cmake lib/libkiln.so lib/libkiln-gpu.so; \
	echo 'INPUT($(SONAME))' >lib/libkiln.so; \
	echo 'INPUT($(GPU_SONAME))' >lib/libkiln-gpu.so; \
	strip --strip-unneeded $(PROGRAMS); \
	strip --strip-debug lib/libkiln.a

# The portable build takes glibc's headers and libraries from a sysroot, and the other libraries from
# this system. bundle-libraries says which of those it links statically.
PORTABLE := $(BUILD)/portable
OLDEST_GLIBC := 2.28
MACHINE = $(shell uname -m)

ifdef WHEEL_SYSROOT
unexport CPATH C_INCLUDE_PATH LIBRARY_PATH
override CFLAGS += --sysroot=$(WHEEL_SYSROOT) -B$(WHEEL_SYSROOT)/usr/lib64 -idirafter /usr/include \
	-idirafter /usr/include/$(MACHINE)-linux-gnu
override LDFLAGS += -L$(BUILD)/linked -L$(WHEEL_SYSROOT)/usr/lib64 -L$(WHEEL_SYSROOT)/lib64 \
	-Wl,--exclude-libs,ALL
LIBC_PARTS += -lrt
# An RPATH, unlike a RUNPATH, comes before a job's LD_LIBRARY_PATH.
$(HELP_PROGRAMS): private override LDFLAGS += -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/kiln/bundled'
endif

wheel:
	@.tools/setup install build remote pip
	@command -v micromamba >/dev/null || [ -d build/sysroot ] || \
		{ echo 'make wheel needs micromamba, to fetch glibc $(OLDEST_GLIBC) from conda-forge' >&2; exit 1; }
	@.tools/setup sysroot
	@client/package/bundle-libraries link $(PORTABLE)/linked
	@$(MAKE) $(SUBMAKE_FLAGS) wheel-tree BUILD=$(PORTABLE) WITHOUT= \
		WHEEL_SYSROOT=$(CURDIR)/build/sysroot/$(MACHINE)-conda-linux-gnu/sysroot
	@client/package/bundle-libraries copy $(PORTABLE)/tree $(OLDEST_GLIBC)
	@rm -f $(BUILD)/kiln_cuda-*.whl
	@WHEEL_TREE=$(abspath $(PORTABLE))/tree WHEEL_PLATFORM=manylinux_$(subst .,_,$(OLDEST_GLIBC)) \
		PIP_REQUIRE_VIRTUALENV=0 python3 -m pip wheel --quiet --no-deps --wheel-dir $(BUILD) .
	@tar --create --gzip --file $(BUILD)/kiln-$(VERSION)-linux-$(MACHINE).tar.gz --sort=name --owner=0 \
		--group=0 --numeric-owner --exclude=__pycache__ --transform 's,^,kiln-$(VERSION)/,' \
		-C $(CURDIR)/client python/kiln_cuda -C $(abspath $(PORTABLE))/tree bin include lib
	@ls $(BUILD)/kiln_cuda-*.whl $(BUILD)/kiln-$(VERSION)-linux-$(MACHINE).tar.gz
