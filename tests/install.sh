#!/usr/bin/env bash
# Installs Kiln in each way that it is shipped, and builds and runs the examples against each, away
# from this checkout. The package is installed for real only where CI is set and we are root.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d /tmp/kiln-install-XXXXXX)
trap 'rm -rf "$work"' EXIT
unset MAKEFLAGS MAKELEVEL KILN_SERVER KILN_DISABLE KILN_REMOTE LD_LIBRARY_PATH
export XDG_RUNTIME_DIR=$work KILN_IDLE_TIMEOUT=60
jobs=-j$(nproc)

fail() { echo "install: $*" >&2 && exit 1; }
quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2 && fail "failed: $*"; }; }
# shellcheck disable=SC2053 # it is a pattern
expect() { [[ $("${@:2}") == $1 ]] || fail "$2 did not print $1"; }

# check_install PREFIX
check_install() {
    local prefix=$1 flags
    cd "$(mktemp -d "$work/user-XXXXXX")"
    export KILN_CACHE_PATH=$PWD/cache
    cp -r "$prefix"/share/kiln/examples/* .

    read -ra flags <<<"$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs kiln)"
    for example in hello semiring; do
        quietly cc -std=c99 -pedantic -Wall -Wextra -Werror $example.c "${flags[@]}" -o $example
    done
    quietly g++ -std=c++11 -pedantic -Wall -Wextra -Werror -x c++ hello.c "${flags[@]}" -o hello++
    read -ra flags <<<"$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs kiln-gpu)"
    quietly cc -std=c99 -pedantic -Wall -Wextra -Werror saxpy.c "${flags[@]}" -o saxpy
    quietly g++ -std=c++11 -pedantic -Wall -Wextra -Werror -x c++ saxpy.c "${flags[@]}" -o saxpy++
    quietly cmake -S . -B cmake -DCMAKE_PREFIX_PATH="$prefix"
    quietly cmake --build cmake

    expect 'miss: fill<float> is _Z4fillIfEvPT_S0_, *' ./hello
    expect 'hit: *' ./hello++
    expect 'hit: *' cmake/hello
    expect '*mxv<float, plus, linked>  *miss*' ./semiring
    expect '*mxv<float, plus, linked>  *hit*' cmake/semiring
    for example in ./saxpy ./saxpy++ cmake/saxpy; do
        expect 'y[[]999] = 11988' env LD_LIBRARY_PATH="$checkout/build/tests/driver:${LD_LIBRARY_PATH-}" $example
    done
    expect "$prefix/lib/kiln/libkiln-dropin.so" "$prefix/bin/kiln" run printenv LD_PRELOAD

    local daemon worker
    read -r daemon worker _ <<<"$("$prefix/bin/kiln" stats --json | grep -o '"pid":[0-9]*' | tr -dc '0-9\n' | xargs)"
    expect "$prefix/bin/kilnd" readlink "/proc/$daemon/exe"
    expect "$prefix/lib/kiln/kiln-worker" readlink "/proc/$worker/exe"
    "$prefix/bin/kiln" stop
}

echo "the tarball, with DESTDIR, and moved"
tar -xzf "$checkout/$(make -s -C "$checkout" dist)" -C "$work"
cd "$work"/kiln-*/
quietly make "$jobs" install PREFIX=/opt/kiln DESTDIR="$work/stage"
mv "$work/stage/opt/kiln" "$work/moved"
quietly make deb
mv build/kiln_*.deb "$work/kiln.deb"
quietly make "$jobs" install PREFIX="$work/lean" WITHOUT='hiredis curl'
rm -rf "$PWD"
check_install "$work/moved"
expect '*shared tiers: file redis valkey rediss valkeys http https s3' "$work/moved/bin/kilnd" --version

echo "a build without hiredis and libcurl"
expect $'*shared tiers: file\n*hiredis*: redis valkey rediss valkeys\n*libcurl*: http https s3' "$work/lean/bin/kilnd" --version
KILN_REMOTE=$work/tier check_install "$work/lean"
KILN_CACHE_PATH=$PWD/second
KILN_REMOTE=$work/tier expect 'remote: *' ./hello
"$work/lean/bin/kiln" stop
for pair in redis:hiredis rediss:hiredis https:libcurl; do
    KILN_CACHE_PATH=$PWD/${pair%:*}
    tier=${pair%:*}://127.0.0.1:1
    KILN_REMOTE=$tier expect 'miss: *' ./hello
    KILN_REMOTE=$tier expect "*needs ${pair#*:}, which this build lacks*" "$work/lean/bin/kiln" doctor
    "$work/lean/bin/kiln" stop
done

echo "the exports"
library=$work/moved/lib/libkiln.so
expect '*[[]libkiln.so.1[]]*' readelf -d "$library"
nm -D --defined-only --format=just-symbols "$library" | LC_ALL=C sort | diff "$checkout/client/lib/exports.txt" -
nm -g --defined-only --format=just-symbols "${library%.so}.a" | LC_ALL=C sort | diff "$checkout/client/lib/exports.txt" -
nm -D --defined-only --format=just-symbols "${library%.so}-gpu.so" | LC_ALL=C sort | diff "$checkout/client/gpu/exports.txt" -

echo "the drop-in's imports"
dropin=$work/moved/lib/kiln/libkiln-dropin.so
nm -D --undefined-only "$dropin" >"$work/imports"
expect '' grep -v ' w [^@]*$' "$work/imports"
# An import without a version gets the oldest, so each one that has changed since needs a look.
changed=$(nm -D --defined-only "$(cc -print-file-name=libc.so.6)" | sed 's/@.*//' | sort -u | awk '{ print $3 }' |
    sort | uniq -d | grep -Fxf <(awk '{ print $2 }' "$work/imports") | grep -Evx 'glob|memcpy|posix_spawnp|realpath' || true)
[[ -z $changed ]] || fail "check that the drop-in can use the oldest version of: $changed"

echo "the man pages and completions"
"$checkout/tests/manuals.sh" "$work/moved"

echo "the CMake functions"
"$checkout/tests/cmake.sh" "$work/moved"

echo "the units"
for scope in system user; do
    units=$work/moved/lib/systemd/$scope
    expect '*ExecStart=/opt/kiln/bin/kilnd*' cat "$units/kiln.service"
    sed -i "s|/opt/kiln|$work/moved|" "$units/kiln.service"
    expect '' sh -c 'systemd-analyze "$@" 2>&1' - --$scope --man=no verify "$units"/kiln.*
done

echo "the package"
expect '*/usr/lib/systemd/system/kiln.socket*/usr/lib/systemd/user/kiln.socket*' dpkg-deb --contents "$work/kiln.deb"
expect '*/man3/kiln_compile.3.gz -> kiln.3.gz*' dpkg-deb --contents "$work/kiln.deb"
expect '*/man1/kiln.1.gz*/zsh/vendor-completions/_kiln*' dpkg-deb --contents "$work/kiln.deb"
expect '*libuv1*' dpkg-deb --field "$work/kiln.deb" Depends
if [[ -n ${CI-} && $(id -u) == 0 ]] && ! dpkg --status kiln >/dev/null 2>&1; then
    trap 'dpkg --purge kiln >/dev/null; rm -rf "$work"' EXIT
    quietly dpkg --install "$work/kiln.deb"
    check_install /usr
else
    dpkg-deb --extract "$work/kiln.deb" "$work/package"
    LD_LIBRARY_PATH=$work/package/usr/lib check_install "$work/package/usr"
fi

if git -C "$checkout" rev-parse HEAD >/dev/null 2>&1; then
    echo "a clone, linked statically too, and uninstalled"
    quietly git clone "file://$checkout" "$work/clone"
    quietly make "$jobs" -C "$work/clone" install PREFIX="$work/prefix"
    rm -rf "$work/clone/build"
    check_install "$work/prefix"
    quietly cc hello.c -I"$work/prefix/include" "$work/prefix/lib/libkiln.a" -o static
    expect 'hit: *' ./static
    "$work/prefix/bin/kiln" stop
    quietly make -C "$work/clone" uninstall PREFIX="$work/prefix"
    expect '' find "$work/prefix" '(' ! -type d -o -name '*kiln*' ')'
fi

echo "the README's example"
# shellcheck disable=SC2016 # the backquotes are Markdown's
sed -n '/^```c$/,/^```$/{/```/d;p}' "$checkout/README.md" | diff "$checkout/client/examples/hello.c" -
(($(wc -l <"$checkout/client/examples/hello.c") < 40)) || fail "hello.c has grown too long"
echo "all installs work"
