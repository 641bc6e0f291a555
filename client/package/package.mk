# Installing and packaging. Included by the Makefile.

PREFIX ?= /usr/local
DEB_MAINTAINER ?= Kiln <root@localhost>
ROOT = $(DESTDIR)$(PREFIX)

# The parts find each other by these paths, so an install can be moved but not rearranged.
PROGRAMS := bin/kiln bin/kilnd lib/kiln/kiln-worker lib/kiln/libkiln-dropin.so lib/$(SONAME) \
	lib/$(GPU_SONAME)
HEADERS := kiln.h kiln.hpp kiln_gpu.h kiln/host.cuh kiln/mailbox.h
FILLED_IN := lib/pkgconfig/kiln.pc lib/pkgconfig/kiln-gpu.pc lib/cmake/kiln/kiln-config.cmake \
	lib/cmake/kiln/kiln-config-version.cmake
EXAMPLES := hello.c saxpy.c semiring.c semiring.h CMakeLists.txt
EXAMPLES += $(addprefix library/,CMakeLists.txt main.cpp vecops.cpp vecops.h \
	$(addprefix kernels/,axpy.cu sum.cu index.cuh warp.cuh))
CMAKE_FILES := $(notdir $(wildcard client/package/cmake/*))
DOCS := README.md $(wildcard docs/*/*.md)
MANUALS := $(addprefix share/man/,man1/kiln.1 man1/kilnd.1 man3/kiln.3 man3/kiln_gpu.3 man5/kiln.conf.5)
BUILT_MANUALS := $(addprefix $(BUILD)/man/,$(notdir $(MANUALS)))
manual_links = $(patsubst %,share/man/man3/%.3,$(shell cat client/$1/exports.txt))
# $(call link_manuals,ROOT,SUFFIX) gives each function's name to its library's page.
link_manuals = for file in $(call manual_links,lib); do ln -sfn kiln.3$2 $1/$$file$2; done; \
	for file in $(call manual_links,gpu); do ln -sfn kiln_gpu.3$2 $1/$$file$2; done
MANUAL_LINKS := $(call manual_links,lib) $(call manual_links,gpu)
BASH_COMPLETION := share/bash-completion/completions/kiln
ZSH_COMPLETION := share/zsh/site-functions/_kiln
UNITS := $(wildcard systemd/*/kiln.*)
INSTALLED := $(PROGRAMS) $(addprefix lib/,$(UNITS)) $(FILLED_IN) lib/libkiln.so lib/libkiln.a \
	lib/libkiln-gpu.so $(addprefix include/,$(HEADERS)) \
	$(addprefix lib/cmake/kiln/,$(CMAKE_FILES)) \
	$(MANUALS) $(MANUAL_LINKS) $(BASH_COMPLETION) $(ZSH_COMPLETION) \
	$(addprefix share/kiln/examples/,$(EXAMPLES)) $(addprefix share/doc/kiln/,$(DOCS))
OWN_DIRECTORIES := include/kiln lib/kiln lib/cmake/kiln \
	$(addprefix share/kiln/examples/library,/kernels /) share/kiln/examples share/kiln \
	$(addprefix share/doc/kiln/docs/,guide reference internals) share/doc/kiln/docs share/doc/kiln
SOURCES := Makefile README.md pyproject.toml .ci .clang-format .clang-tidy .gitignore .tools base cache \
	client daemon docs proto runner systemd tests

# Outside the system's own directories, programs need to be told where the library is.
RPATH_FLAG := -Wl,-rpath,$${libdir}
FILL_IN = sed -e 's/@VERSION@/$(VERSION)/; s/@SONAME@/$(SONAME)/; s/@GPU_SONAME@/$(GPU_SONAME)/' \
	-e 's/ @RPATH@/$(if $(filter /usr /usr/,$(PREFIX)),, $(RPATH_FLAG))/'

.PHONY: man docs check-docs install uninstall dist deb

# The pages of the commands and the settings are made from the programs' help.
HELP_PROGRAMS := $(BUILD)/bin/kiln $(BUILD)/bin/kilnd
GENERATE := docs/man/generate $(BUILD)/bin
GENERATED_PAGES := commands.md settings.md

# Plain `make` builds them too, so that `sudo make install` runs neither program as root.
all man: $(BUILT_MANUALS)

$(BUILD)/man/%: docs/man/%.txt docs/man/generate docs/man/format.awk $(HELP_PROGRAMS)
	@mkdir -p $(@D)
	@$(GENERATE) $* >$@

$(BUILD)/man/%.3: docs/man/%.3 base/common.h
	@mkdir -p $(@D)
	@$(FILL_IN) $< >$@

docs: $(HELP_PROGRAMS)
	@for page in $(GENERATED_PAGES); do $(GENERATE) $$page >docs/reference/$$page || exit; done

check-docs: $(HELP_PROGRAMS)
	@for page in $(GENERATED_PAGES); do \
		$(GENERATE) $$page | diff -u docs/reference/$$page - || \
			{ echo "docs/reference/$$page is out of date; run 'make docs'" >&2; exit 1; }; \
	done

# A program that links the static library is not in the tree, so that library is made again to know
# the prefix.
install: all
	@case '$(PREFIX)' in /*) ;; *) echo 'PREFIX must be an absolute path' >&2; exit 1 ;; esac
	@set -e; umask 022; \
	for file in $(PROGRAMS); do install -D -m 755 $(BUILD)/$$file '$(ROOT)'/$$file; done; \
	ln -sfn $(SONAME) '$(ROOT)/lib/libkiln.so'; \
	ln -sfn $(GPU_SONAME) '$(ROOT)/lib/libkiln-gpu.so'; \
	install -D -m 644 -t '$(ROOT)/include' client/include/*.h client/include/*.hpp; \
	install -D -m 644 -t '$(ROOT)/include/kiln' client/device/kiln/*; \
	for file in $(DOCS); do install -D -m 644 $$file '$(ROOT)'/share/doc/kiln/$$file; done; \
	for file in $(EXAMPLES); do install -D -m 644 client/examples/$$file '$(ROOT)'/share/kiln/examples/$$file; done; \
	install -D -m 644 -t '$(ROOT)/lib/cmake/kiln' client/package/cmake/*; \
	install -D -m 644 client/package/kiln.bash '$(ROOT)/$(BASH_COMPLETION)'; \
	install -D -m 644 client/package/_kiln '$(ROOT)/$(ZSH_COMPLETION)'; \
	work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	for file in $(FILLED_IN); do \
		$(FILL_IN) client/package/$${file##*/}.in >"$$work/text"; \
		install -D -m 644 "$$work/text" '$(ROOT)'/$$file; \
	done; \
	for file in $(UNITS); do \
		sed 's|=/usr/local/bin/kilnd|=$(if $(word 2,$(PREFIX)),"$(PREFIX)/bin/kilnd",$(PREFIX)/bin/kilnd)|' $$file >"$$work/text"; \
		install -D -m 644 "$$work/text" '$(ROOT)'/lib/$$file; \
	done; \
	for file in $(MANUALS); do install -D -m 644 $(BUILD)/man/$${file##*/} '$(ROOT)'/$$file; done; \
	$(call link_manuals,'$(ROOT)'); \
	$(COMPILE) -UKILN_PREFIX -DKILN_PREFIX='"$(PREFIX)"' -c client/lib/toolkit/install.c -o "$$work/install.o"; \
	$(call archive,"$$work/libkiln.a","$$work/install.o" $(filter-out %/install.o,$(LIBRARY_OBJECTS)) $(COMMON)); \
	install -m 644 "$$work/libkiln.a" '$(ROOT)/lib/libkiln.a'
	@echo 'installed in $(ROOT)'

uninstall:
	@for file in $(INSTALLED); do rm -f '$(ROOT)'/$$file; done
	@for dir in $(OWN_DIRECTORIES); do rmdir '$(ROOT)'/$$dir 2>/dev/null || true; done
	@echo 'removed from $(ROOT)'

dist:
	@mkdir -p $(BUILD)
	@tar --create --gzip --file $(BUILD)/kiln-$(VERSION).tar.gz --sort=name --owner=0 --group=0 \
		--numeric-owner --exclude=__pycache__ --transform 's,^,kiln-$(VERSION)/,' $(SOURCES)
	@echo $(BUILD)/kiln-$(VERSION).tar.gz

# dpkg-shlibdeps wants to be in a source package, so it is given the least of one. Debian's zsh looks
# in site-functions only under /usr/local.
deb:
	@.tools/setup check build deb
	@rm -rf $(BUILD)/deb
	@$(MAKE) $(SUBMAKE_FLAGS) install PREFIX=/usr DESTDIR='$(abspath $(BUILD))/deb/debian/kiln'
	@set -e; umask 022; template='$(CURDIR)/client/package/control.in'; cd $(BUILD)/deb; \
	root=debian/kiln; architecture=$$(dpkg --print-architecture); \
	mkdir $$root/DEBIAN; touch debian/control; \
	strip --strip-unneeded $(addprefix $$root/usr/,$(PROGRAMS)); \
	gzip -9n $(addprefix $$root/usr/,$(MANUALS)); \
	rm $(addprefix $$root/usr/,$(MANUAL_LINKS)); $(call link_manuals,$$root/usr,.gz); \
	mv $$root/usr/share/zsh/site-functions $$root/usr/share/zsh/vendor-completions; \
	depends=$$(dpkg-shlibdeps -O -l$$root/usr/lib --ignore-missing-info $(addprefix $$root/usr/,$(PROGRAMS))); \
	$(FILL_IN) -e "s/@ARCHITECTURE@/$$architecture/; s/@DEPENDS@/$${depends#*=}, procps/" \
		-e 's|@MAINTAINER@|$(DEB_MAINTAINER)|' "$$template" >$$root/DEBIAN/control; \
	for script in postinst prerm; do install '$(CURDIR)/client/package/maintain' $$root/DEBIAN/$$script; done; \
	echo 'activate-noawait ldconfig' >$$root/DEBIAN/triggers; \
	dpkg-deb --root-owner-group --build $$root ../kiln_$(VERSION)_$$architecture.deb >/dev/null; \
	echo $(BUILD)/kiln_$(VERSION)_$$architecture.deb
