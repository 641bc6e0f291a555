#!/usr/bin/env bash
# Tests kiln_embed, kiln_add_bundle and the example library against an install: cmake.sh PREFIX
#
# The install must have been moved since `make install`, so that PATH alone tells kiln::static where
# kilnd is.
# shellcheck disable=SC2016 # the quoted dollars are CMake's, and the backquotes Markdown's
set -euo pipefail
prefix=$1
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d /tmp/kiln-cmake-XXXXXX)
kiln=$prefix/bin/kiln
export KILN_CACHE_PATH=$work/cache XDG_RUNTIME_DIR=$work CMAKE_PREFIX_PATH=$prefix
trap '"$kiln" stop >/dev/null || true; rm -rf "$work"' EXIT
cd "$work"

fail() { echo "cmake: $*" >&2 && exit 1; }
quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2 && fail "failed: $*"; }; }
# CMake wraps its messages, so blanks and newlines count alike.
logged() { [[ $(tr -s ' \n' ' ' <"$work/log") == *"$1"* ]] || { cat "$work/log" >&2 && fail "expected: $1"; }; }
fails_with() {
    if "${@:2}" >"$work/log" 2>&1; then fail "did not fail: ${*:2}"; fi
    logged "$1"
}
same() { [[ $1 == "$2" ]] || fail "line ${BASH_LINENO[0]}: expected '$1', and got '$2'"; }
outcomes() { "$@" | cut -d: -f1 | xargs; }
statistic() { "$kiln" stats --json | grep -o "\"$1\":[0-9]*" | sed -n '1s/.*://p'; }
build() { cmake --build "$@" --parallel 2; }
# A daemon keeps a bundle's hits in memory, so a test of another bundle needs a new one.
empty_cache() { quietly "$kiln" stop && rm -rf "$KILN_CACHE_PATH"; }
daemons_of_builds() { { grep -lszx "KILN_CACHE_PATH=$work/.*/scratch/cache" /proc/[0-9]*/environ || true; } | wc -l; }

# Prints the processes that a build has left. `kiln stop` can return just before its daemon's end.
leftovers() {
    for _ in {1..20}; do
        [[ $(daemons_of_builds) != 0 ]] || break
        sleep 0.1
    done
    daemons_of_builds
}

# cubins DIRECTORY COMMAND... prints the outcomes of a run that writes its cubins there.
cubins() { (mkdir -p "$1" && cd "$1" && outcomes "${@:2}"); }

check_example() {
    cp -r "$prefix/share/kiln/examples/library" example
    quietly cmake -S example -B example-build -G Ninja \
        -DCMAKE_CXX_FLAGS='-pedantic -Wall -Wextra -Werror'
    # Each of these settings would leave the bundle empty or useless.
    mkdir -p config/kiln && echo 'disable = on' >config/kiln/kiln.conf
    XDG_CONFIG_HOME=$work/config KILN_DISABLE=1 KILN_STD_HEADERS=0 KILN_SERVER=exec:false \
        KILN_REMOTE=$work/remote NVRTC_APPEND_FLAGS=-DBUILDER quietly build example-build
    [[ ! -e $KILN_CACHE_PATH && ! -e remote ]] || fail "the build used the builder's cache"
    same 0 "$(leftovers)"
    quietly cmake --install example-build --prefix "$work/installed"
    mv installed static
    quietly cmake example-build -DVECOPS_KILN=kiln::kiln
    quietly build example-build
    quietly cmake --install example-build --prefix "$work/shared"
    rm -r example example-build

    for linkage in static shared; do
        nm -DC --defined-only $linkage/lib/libvecops.so >exports
        grep -q 'vecops::kernels::axpy<float>' exports || fail "libvecops.so lacks its own exports"
        same '' "$(grep -v ' vecops::kernels::' exports)"
    done

    local with_kiln=(env PATH="$prefix/bin:$PATH" LD_LIBRARY_PATH="$prefix/lib")
    local static=("${with_kiln[@]}" "$work/static/bin/vecops-cubins")
    same 'hit hit hit hit' "$(cubins sm_80 "${with_kiln[@]}" "$work/shared/bin/vecops-cubins" sm_80 float double)"
    same 'hit hit hit hit' "$(cubins bundled "${static[@]}" sm_90 float double)"
    same 0 "$(statistic compiles)"
    same 'miss miss' "$(KILN_PCH=0 cubins bundled "${static[@]}" sm_90 int)"
    same 2 "$(statistic compiles)"

    # Kiln resolves symbolic links, so another path takes a copy.
    local nvrtc parts
    nvrtc=$("$kiln" --version | sed -n 's/^NVRTC [0-9.]*: //p')
    mapfile -t parts < <("$kiln" --version | sed -n 's/^headers: //p' | grep -v '/include/cccl$')
    parts+=("${nvrtc%/*}"/libnvrtc*.so*)
    mkdir toolkit
    cp -RL --parents "${parts[@]}" toolkit
    KILN_NVRTC=$work/toolkit$nvrtc quietly "$kiln" --version
    logged "headers: $work/toolkit/"
    empty_cache
    same 'hit hit hit hit' "$(KILN_NVRTC=$work/toolkit$nvrtc cubins elsewhere "${static[@]}" sm_90 float double)"
    same 0 "$(statistic compiles)"

    empty_cache
    cp "$prefix/lib/libkiln.so.1" shared/lib
    for linkage in static shared; do
        same 'bypass bypass bypass bypass bypass bypass' \
            "$(cubins alone-$linkage env PATH=/nonexistent "$work/$linkage/bin/vecops-cubins" sm_90 float double int)"
        diff -r bundled alone-$linkage
    done
}

# Two libraries get Kiln through a static library of their own. The program loads them by relative
# paths and then changes directory, and each must keep its cache beside itself.
check_two_libraries() {
    mkdir two
    cat >two/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(two C)
find_package(kiln REQUIRED)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_SKIP_RPATH ON)
add_library(core STATIC core.c)
target_link_libraries(core PRIVATE kiln::static)
add_executable(app app.c)
foreach(name first second)
    add_library(${name} SHARED entry.c)
    target_compile_definitions(${name} PRIVATE NAME=${name})
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${name})
    target_link_libraries(${name} PRIVATE core)
    target_link_libraries(app PRIVATE ${name})
endforeach()
END
    cat >two/core.c <<'END'
#include <kiln.h>
#include <stdio.h>
void compile(void) {
    static kiln_settings settings = {sizeof settings, .cache_path = "cache", .origin = &settings};
    kiln_source source = {sizeof source, .text = "#include <stdint.h>", .settings = &settings};
    kiln_result *result;
    puts(kiln_compile(&source, NULL, 0, &result, NULL) ? "error" : kiln_outcome_name(kiln_result_outcome(result)));
}
END
    echo 'void compile(void); __attribute__((visibility("default"))) void NAME(void) { compile(); }' >two/entry.c
    echo 'int chdir(const char *); void first(void), second(void);
        int main(void) { return chdir("/") ? 1 : (first(), second(), first(), 0); }' >two/app.c
    quietly cmake -S two -B two-build -G Ninja
    quietly build two-build
    same first "$(nm -D --defined-only --format=just-symbols two-build/first/libfirst.so)"

    # A shell keeps the last of two variables with one name.
    mkdir wrapper
    printf '#!/bin/bash\nexec "%s" "$@"\n' "$prefix/bin/kilnd" >wrapper/kilnd
    chmod +x wrapper/kilnd
    local run=(env LD_LIBRARY_PATH=two-build/first:two-build/second) name
    same 'bypass bypass bypass' "$(outcomes "${run[@]}" PATH=/nonexistent two-build/app)"
    same 'miss miss hit' "$(outcomes "${run[@]}" PATH="$work/wrapper" two-build/app)"
    for name in first second; do
        KILN_CACHE_PATH=$work/two-build/$name/cache quietly "$kiln" stop
        [[ -e two-build/$name/cache/kiln.db ]] || fail "lib$name.so has no cache beside it"
    done
}

check_guide() {
    local guide=$checkout/docs/guide/shipping.md example=$checkout/client/examples/library
    sed -n '/^```cpp$/,/^```$/{/```/d;p}' "$guide" | diff "$example/vecops.cpp" -
    sed -n '/^```cmake$/,/^```$/{/```/d;p}' "$guide" | diff "$example/CMakeLists.txt" -
    (($(wc -l <"$example/vecops.cpp") < 50)) || fail "vecops.cpp has grown too long"
}

# A C project with awkward files, whose target is in one directory and its kernels in another.
write_project() {
    mkdir -p "$1"/gpu/{'my kernels'/{a,b,.git},plain}
    cd "$1"
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(awkward C)
find_package(kiln REQUIRED)
add_executable(app app.c)
target_link_libraries(app PRIVATE kiln::kiln)
add_subdirectory(gpu)
END
    cat >gpu/CMakeLists.txt <<'END'
kiln_embed(odd TARGET app DIRECTORY "my kernels" OPTIONS [[-DTEXT="a;b\\??/$(x)`y`"]] -DTWO=2)
kiln_embed(plain TARGET app DIRECTORY plain)
kiln_add_bundle(odd FROM odd SOURCE a/k.cu KERNELS " k <pair<int,int> ,',' >" ARCHITECTURES 8.0)
kiln_add_bundle(plain FROM plain ARCHITECTURES sm_80 SOURCE p.cu OUTPUT "${CMAKE_BINARY_DIR}/out/p.kiln")
END
    cat >app.c <<'END'
#include "odd.h"
#include "plain.h"
#include <stdio.h>
#include <string.h>

static void compile(kiln_source source, const char *kernel) {
    kiln_settings settings = KILN_SETTINGS_INIT;
    kiln_program *program;
    kiln_result *result;
    settings.origin = &odd_a_k;
    settings.bundles = "odd.kiln:out:../out";
    source.settings = &settings;
    source.arch = "sm_80";
    kiln_program_create(&source, &program, NULL);
    if (kernel) kiln_program_kernel(program, kernel, (const char *[]){"pair<int,int>", "','"}, 2, &result, NULL);
    else kiln_compile(&source, NULL, 0, &result, NULL);
    puts(kiln_outcome_name(kiln_result_outcome(result)));
}

int main(int argc, char **argv) {
    if (argc == 1) compile(odd_a_k, "k"), compile(plain_p, NULL);
    else if (!strcmp(argv[1], "--option")) puts(odd_a_k.options[0]);
    for (size_t i = 0; argc > 1 && i < odd_a_k.header_count; i++) {
        if (!strcmp(argv[1], "--list")) printf("%s,", odd_a_k.headers[i].name);
        if (!strcmp(argv[1], odd_a_k.headers[i].name)) fputs(odd_a_k.headers[i].text, stdout);
    }
}
END
    echo 'extern "C" __global__ void p() {}' >gpu/plain/p.cu
    cd 'gpu/my kernels'
    cat >a/k.cu <<'END'
#include "same.h"
#include "../b/use.h"
#include "./../top é.h"
#include "b/same.h"
#include <empty.h>
#if !__has_include("same.h")
#error
#endif
static_assert(in_a + in_b == top + TWO, "");
template <class A, class B> struct pair {};
template <class T, char C> __global__ void k(int *out) { *out = C + top; }
END
    printf '#pragma once\nconstexpr int in_a = 1;\n' >a/same.h
    printf '#pragma once\nconstexpr int in_b = 4;\n' >b/same.h
    printf '\xef\xbb\xbf # include\t"same.h"\r\n#include "../top é.h"\r\n' >b/use.h
    printf '#pragma once\nconstexpr int top = 3;\n' >'top é.h'
    : >empty.h
    printf '%b' "$(printf '\\x%02x' {1..255})" '"\\" ??/ ${a} @b@ $<c> ;[;\r\n' >text.txt
    seq 15000 >>text.txt
    printf '\0' | tee .hidden .git/index top.h~ '#top.h#' top.h.bak >/dev/null
    cd "$work"
}

# check_rebuilds NAME GENERATOR [CONFIGURATION]
check_rebuilds() {
    local tree="$work/$1 build" kernels="$work/$1 source/gpu/my kernels" config=(${3:+--config "$3"})
    local app=$tree/${3-}/app bundle=$tree/${3-}/odd.kiln before
    times_of_outputs() { stat -c %y "$app" "$bundle" "$tree/out/p.kiln"; }
    # Builds, and prints 1 or 0 for whether each of the three outputs was made again.
    rebuild() {
        before=$(times_of_outputs)
        quietly build "$tree" "${config[@]}"
        paste <(echo "$before") <(times_of_outputs) | awk -F '\t' '{ printf "%d", $1 != $2 }'
    }
    write_project "$work/$1 source"
    quietly cmake -S "$1 source" -B "$tree" -G "$2"
    quietly build "$tree" "${config[@]}"
    same 'hit hit' "$(empty_cache && outcomes "$app")"
    same 'a/k.cu,a/same.h,b/same.h,b/use.h,empty.h,text.txt,top é.h,' "$("$app" --list)"
    same '-DTEXT="a;b\\??/$(x)`y`"' "$("$app" --option)"
    "$app" text.txt | cmp - "$kernels/text.txt"
    same $' # include\t"b/same.h"\r\n#include "top é.h"\r' "$("$app" b/use.h)"
    same 000 "$(rebuild)"
    touch "$kernels/.k.cu.swp"
    same 000 "$(rebuild)"

    echo '// edited' >>"$kernels/b/same.h"
    same 110 "$(rebuild)"
    same 'hit hit' "$(empty_cache && outcomes "$app")"
    [[ -z ${3-} ]] || return 0
    touch -d 2001-01-01 "$kernels/new.h"
    same 110 "$(rebuild)"
    same 'hit hit' "$(empty_cache && outcomes "$app")"
    rm "$kernels/text.txt"
    same 110 "$(rebuild)"
    same 'hit hit' "$(empty_cache && outcomes "$app")"
    same 'a/k.cu,a/same.h,b/same.h,b/use.h,empty.h,new.h,top é.h,' "$("$app" --list)"
}

# This goes on with the Ninja project of check_rebuilds, and the toolkit of check_example.
check_failures() {
    local tree="$work/ninja build" kernels="$work/ninja source/gpu/my kernels" nvrtc
    nvrtc=$work/toolkit$("$kiln" --version | sed -n 's/^NVRTC [0-9.]*: //p')
    quietly cmake "$tree" -DKILN_NVRTC="$nvrtc"
    logged "$nvrtc"
    quietly build "$tree"
    logged 'Compiling the kernels of odd.kiln'
    touch "$nvrtc"
    quietly build "$tree"
    logged 'Compiling the kernels of odd.kiln'

    echo 'oops' >>"$kernels/b/same.h"
    fails_with 'b/same.h(4): error' build "$tree"
    [[ ! -e $tree/odd.kiln ]] || fail "a failed build left the old bundle"
    same 0 "$(leftovers)"
    printf 'a\0' >"$kernels/b/same.h"
    fails_with 'b/same.h has a NUL byte' build "$tree"
}

check_arguments() {
    mkdir -p wrong/{good,none,twins,odd}
    touch wrong/{good/a.cu,none/a.h,twins/a-b.cu,twins/a_b.cu,odd/a.cu,'odd/a;b.h',app.c}
    configure() {
        printf '%s\n' 'cmake_minimum_required(VERSION 3.16)' 'project(wrong C)' 'find_package(kiln REQUIRED)' \
            'add_library(app app.c)' 'kiln_embed(good TARGET app DIRECTORY good OPTIONS -lineinfo)' "$1" \
            >wrong/CMakeLists.txt
        cmake -S wrong -B wrong-build -G Ninja
    }
    while IFS='|' read -r call message; do
        fails_with "$message" configure "$call"
    done <<'END'
kiln_embed(TARGET app DIRECTORY good)|the first argument must be a name
kiln_embed(k TARGET app)|TARGET and DIRECTORY are required
kiln_embed(k TARGET app DIRECTORY good OPTION -G)|unknown arguments: OPTION;-G
kiln_embed(k TARGET ap DIRECTORY good)|there is no target ap
kiln_embed(good TARGET app DIRECTORY good)|another call has that name
kiln_embed(k TARGET app DIRECTORY good OPTIONS $<1:-G>)|cannot have generator expressions
kiln_embed(k TARGET app DIRECTORY absent)|there is no directory
kiln_embed(k TARGET app DIRECTORY ..)|holds the build directory
kiln_embed(k TARGET app DIRECTORY none)|has no .cu file
kiln_embed(k TARGET app DIRECTORY twins)|would both be k_a_b
kiln_embed(k TARGET app DIRECTORY odd)|its name has a newline or one of
kiln_add_bundle(b FROM good SOURCE a.cu)|ARCHITECTURES and SOURCE are required
kiln_add_bundle(b FROM bad ARCHITECTURES 90 SOURCE a.cu)|must name an earlier kiln_embed
kiln_add_bundle(b FROM good ARCHITECTURES native SOURCE a.cu)|is not an architecture
kiln_add_bundle(b FROM good ARCHITECTURES 90 SOURCE b.cu)|SOURCE must be followed by one of: a.cu
kiln_add_bundle(b FROM good ARCHITECTURES 90 KERNELS k SOURCE a.cu)|expected SOURCE <file> KERNELS
kiln_add_bundle(b FROM good ARCHITECTURES 90 SOURCE a.cu KERNELS)|no value follows KERNELS
kiln_add_bundle(b FROM good ARCHITECTURES 90 SOURCE a.cu NVRTC absent)|found no NVRTC
END
    quietly configure 'kiln_add_bundle(b FROM good ARCHITECTURES 90 SOURCE a.cu)'
    logged '-lineinfo puts paths in the code'
    quietly build wrong-build
    logged 'a.cu: warning: for 90: it hits only with the toolkit at this path'

    quietly configure 'kiln_embed(k TARGET app DIRECTORY good)
        kiln_add_bundle(b FROM k ARCHITECTURES 90 SOURCE a.cu)'
    echo '__device__ const char *date = __DATE__;' >wrong/good/a.cu
    fails_with 'a.cu: error: for 90: it cannot be cached' build wrong-build
}

# A variable that NVRTC reads is part of the key, so a bundle's build must unset each.
check_variables() {
    local variables
    variables=$(sed -n 's/^    "\([A-Z_]*\)",$/\1/p' "$checkout/proto/environment.c" | xargs)
    cp "$prefix/lib/cmake/kiln/bundle_step.cmake" "$work/log"
    logged "list(APPEND variables $variables)"
}

check_guide
check_variables
check_example
check_two_libraries
check_rebuilds ninja Ninja
check_rebuilds make 'Unix Makefiles'
check_rebuilds multi 'Ninja Multi-Config' Release
check_failures
check_arguments
