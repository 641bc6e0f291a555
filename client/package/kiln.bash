# Completion of kiln for bash. Commands, flags and settings come from its help.

# _kiln_offer PREFIX WORD... adds the words that fit $typed. `compgen -W` would expand them.
_kiln_offer() {
    local word
    for word in "${@:2}"; do
        if [[ $1$word == "$typed"* ]]; then COMPREPLY+=("$1$word"); fi
    done
}

_kiln_offer_lines() {
    local lines
    mapfile -t lines
    _kiln_offer '' "${lines[@]}"
}

_kiln_offer_flags() {
    _kiln_offer_lines < <(tr -cs '[:alnum:]-' '\n' <<<"$help --help" |
        grep -xE -e '--[a-z][a-z-]*|-[[:alpha:]]|-M[FT]' | sort -u)
}

# Fails if the flag takes no value.
_kiln_offer_values() {
    case $command$1 in
    *--arch | *--from) _kiln_offer "${typed%"${typed##*,}"}" sm_{52,60,61,70,75,80,86,87,89,90,90a,100,103,110,120,121} ;;
    *--sort | ls-s) _kiln_offer '' name size time hits used created ;;
    *--format) _kiln_offer '' sh docker plain ;;
    link--emit) _kiln_offer '' cubin ptx fatbin ;;
    show--emit) _kiln_offer '' cubin ptx ltoir optixir tileir source log ;;
    *--emit) _kiln_offer '' cubin ptx ltoir optixir tileir fatbin ;;
    *-I) compopt -o dirnames ;;
    *-o | *--output | *-MF | *--nvrtc | *--header) compopt -o default ;;
    *-[DU]) ;;
    *) [[ $help == *"$1 "[[:upper:]]* ]] ;;
    esac
}

# Fails while the word is still one of `kiln run`'s own flags.
_kiln_offer_wrapped() {
    local at=2
    while ((at < COMP_CWORD)) && [[ ${COMP_WORDS[at]} == -* ]]; do at=$((at + 1)); done
    if ((at == COMP_CWORD)); then
        [[ $typed != -* ]] || return 1
        compopt -o filenames
        mapfile -t COMPREPLY < <(compgen -c -- "$typed")
    elif declare -F _command_offset >/dev/null; then
        _command_offset "$at"
    else
        compopt -o default
    fi
}

_kiln() {
    local kiln=${1/#\~\//$HOME/} typed=$2 before=$3 command=${COMP_WORDS[1]-} help
    COMPREPLY=()
    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        _kiln_offer_lines < <("$kiln" --help 2>/dev/null | sed -n 's/^  \([[:lower:]][^ ]*\) .*/\1/p')
        if [[ $typed == -* ]]; then _kiln_offer '' --help --version; fi
        return
    fi
    help=$("$kiln" help "$command" 2>/dev/null) || return
    # Examples and quoted commands have other programs' flags.
    # shellcheck disable=SC2016 # the backquotes are the help's
    help=$(sed '/^Example:/,$d; s/`[^`]*`//g' <<<"$help")
    # Readline makes three words of --sort=size.
    if [[ $before == = ]]; then before=${COMP_WORDS[COMP_CWORD - 2]}; fi

    if [[ $command == run ]]; then
        _kiln_offer_wrapped || _kiln_offer_flags
    elif [[ $before == -[!-]* || $before == --?* ]] && _kiln_offer_values "$before"; then
        return
    elif [[ $typed == -* ]]; then
        # After --, they are the compiler's.
        [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]] || _kiln_offer_flags
    else
        case ${help%%$'\n'*} in
        *ID*) _kiln_offer_lines < <("$kiln" ls --sort used --limit 100 2>/dev/null | grep -oE '^[0-9a-f]{4,}') ;;
        *SETTING*) _kiln_offer_lines < <("$kiln" --help | sed -n 's/^  KILN_\([^ ]*\) .*/\L\1/p') ;;
        *FILE*) compopt -o default ;;
        *) _kiln_offer_flags ;;
        esac
    fi
}

complete -F _kiln kiln
