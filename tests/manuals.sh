#!/usr/bin/env bash
# tests/manuals.sh PREFIX checks an install's man pages against its commands and library, and its
# completions in an interactive bash and zsh.
set -euo pipefail
prefix=$(cd "$1" && pwd)
man=$prefix/share/man
work=$(mktemp -d /tmp/kiln-manuals-XXXXXX)
export PATH=$prefix/bin:$PATH KILN_CACHE_PATH=$work/cache LC_ALL=C
unset KILN_SERVER KILN_DISABLE KILN_BUNDLES
trap 'kiln stop; rm -rf "$work"' EXIT
status=0

complain() { echo "manuals: $*" >&2 && status=1; }
render() { mandoc -T ascii -O width=1000 "$man/$1" | sed 's/.\x08//g'; }
# section HEADING, up to the next heading of any level
section() { awk -v heading="$1" '/^(   )?[^ ]/ { $1 = $1; inside = $0 == heading } inside'; }
# Examples, quoted commands and words such as -rdc=true have other programs' flags.
# shellcheck disable=SC2016 # the backquotes are the help's
flags_in() { sed '/^Example:/,$d; s/`[^`]*`//g' | grep -oP '(?<![\w-])(--[a-z][a-z-]*|-[a-z]|-[A-Z]+)(?![\w-])'; }

# mentions PLACE TEXT WORD...
mentions() {
    local word
    (($# > 2)) || complain "found nothing to look for in $1"
    for word in "${@:3}"; do
        grep -qP -- "(?<![\\w-])\\Q$word\\E(?![\\w-])" <<<"$2" || complain "$1 lacks $word"
    done
}

mapfile -t commands < <(kiln --help | sed -n '/^Commands:/,/^$/s/^  \([^ ]*\).*/\1/p')
mapfile -t variables < <(kiln --help | grep -oP '^  \KKILN_\w+')
settings=("${variables[@]#KILN_}")
settings=("${settings[@],,}")

for page in man1/kiln.1 man1/kilnd.1 man3/kiln.3 man3/kiln_gpu.3 man5/kiln.conf.5; do
    mandoc -T lint -W warning "$man/$page" || complain "mandoc finds fault with $page"
    grep -qF "\"Kiln $(kilnd --version | cut -d' ' -f2)\"" "$man/$page" || complain "$page lacks the version"
done

page=$(render man1/kiln.1)
for command in "${commands[@]}"; do
    text=$(section "kiln $command" <<<"$page")
    mapfile -t flags < <(kiln "$command" --help | flags_in)
    mentions "kiln.1, under kiln $command," "$text" "kiln $command" "${flags[@]}"
done
mapfile -t flags < <(kilnd --help | flags_in)
mentions kilnd.1 "$(render man1/kilnd.1 | section OPTIONS)" "${flags[@]}"
page=$(render man5/kiln.conf.5)
for i in "${!variables[@]}"; do mentions kiln.conf.5 "$page" "${settings[i]}, ${variables[i]}"; done
for pair in lib:kiln.3 gpu:kiln_gpu.3; do
    manual=man3/${pair#*:}
    page=$(render "$manual" | sed '/^EXAMPLES/,$d')
    while read -r name; do
        grep -qP "\\b$name\\([^)]" <<<"$page" || complain "$manual lacks a prototype of $name"
        [[ $man/man3/$name.3 -ef $man/$manual ]] || complain "$name has no page"
    done <"$(dirname "$0")/../client/${pair%:*}/exports.txt"
done

# An entry whose name a careless completion would run.
mkdir -p "$work/files/include"
cd "$work/files"
touch input.cu
# shellcheck disable=SC2016 # it must not expand
echo '__global__ void k() {}' >"$work/"'$(touch ran)`touch ran`.cu'
id=$(kiln compile "$work"/*.cu --arch sm_90 --json | grep -oP '"id":"\K\w{12}')

# completes LINE WORD...: inserting every completion turns the line's last word into these.
lines=() wanted=()
sorted() { tr -s ' ' '\n' | sed 's,/$,,; /^$/d' | sort -u | paste -sd' '; }
completes() { lines+=("$1") && wanted+=("$(sorted <<<"${*:2}")"); }

completes 'kiln ' "${commands[@]}"
completes 'kiln --v' --version
completes 'kiln help un' unpin
for command in "${commands[@]}"; do
    completes "kiln $command -" --help "$(kiln "$command" --help | flags_in)"
done
completes 'kiln link -' --arch --emit --help --json -o
completes 'kiln stop ' --help --json
completes 'kiln ls --sort ' name size time hits used created
completes 'kiln ls -s h' hits
completes 'kiln ls --sort=h' --sort=hits
completes 'kiln ls --limit '
completes 'kiln env --format ' sh docker plain
completes 'kiln compile --emit ' cubin ptx ltoir optixir tileir fatbin
completes 'kiln link --emit ' cubin ptx fatbin
completes 'kiln show --emit ' cubin ptx ltoir optixir tileir source log
completes 'kiln compile --arch sm_9' sm_90 sm_90a
completes 'kiln warm --arch sm_80,sm_11' sm_80,sm_110
completes 'kiln compile --each in' include input.cu
completes 'kiln compile -I in' include
completes 'kiln compile input.cu -- --a' --a
completes 'kiln export -o inp' input.cu
completes 'kiln import inp' input.cu
completes 'kiln config ' "${settings[@]}"
completes 'kiln run --summary -- kiln' kiln kilnd
completes 'kiln run kilnd inp' input.cu
for command in show why rm pin unpin ls export warm 'verify --recompile'; do
    completes "kiln $command " "$id"
done
completes "kiln rm --force ${id:0:2}" "$id"

# In both shells, Escape * inserts every completion, and Escape ! moves the line to a file.
cat >"$work/setup.bash" <<'END'
source "$prefix/share/bash-completion/completions/kiln"
keep() { printf '%s\n' "$READLINE_LINE" >>"$work/bash.lines"; READLINE_LINE=; echo KEPT; }
bind '"\e*": insert-completions'
bind -x '"\e!": keep'
END
cat >"$work/setup.zsh" <<'END'
fpath=($prefix/share/zsh/site-functions $fpath)
autoload -U compinit && compinit -u -D
every() { _main_complete; compstate[insert]=all compstate[list]= }
keep() { print -r -- $BUFFER >>$work/zsh.lines; BUFFER=; print KEPT }
zle -C every complete-word every
zle -N keep
bindkey -e '\e*' every '\e!' keep
END
cat >"$work/type.zsh" <<'END'
zmodload zsh/zpty
zpty shell $2
zpty -w shell "source \$work/setup.$1; echo SET''UP"
zpty -r shell screen '*SETUP*' || exit
for line in $@[3,-1]; do
    zpty -w -n shell $line$'\e*\e!'
    zpty -r shell screen '*KEPT*' || exit
done
zpty -d shell
END

for shell in 'bash --norc --noprofile' 'zsh -f'; do
    name=${shell%% *}
    env prefix="$prefix" work="$work" TERM=vt100 INPUTRC=/dev/null HISTFILE=/dev/null \
        timeout 120 zsh -f "$work/type.zsh" "$name" "$shell" "${lines[@]}" || complain "$name did not answer"
    mapfile -t results <"$work/$name.lines"
    for i in "${!results[@]}"; do
        got=$(sorted <<<"${results[i]#"${lines[i]% *}"}")
        [[ $got == "${wanted[i]}" ]] || complain "$name completes '${lines[i]}' to '$got', not '${wanted[i]}'"
    done
    if rm ran 2>/dev/null; then complain "$name ran an entry's name"; fi
done
exit $status
