# bash completion for agentguard, which itself says what may come next
# shellcheck shell=bash

_agentguard_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

# Where nothing is offered, bash offers file names.
_agentguard() {
    local word detail lines line
    COMPREPLY=()
    mapfile -t lines < <(agentguard --complete "${COMP_WORDS[@]:1:COMP_CWORD}")
    for line in "${lines[@]}"; do
        IFS=$'\t' read -r word detail <<<"$line"
        case $word in
        :COMMAND) _agentguard_offer -c ;;
        :VARIABLE) _agentguard_offer -e ;;
        :HOST*) _agentguard_offer -A hostname ;;
        :FROM) ! declare -F _command_offset >/dev/null || _command_offset "$detail" ;;
        :*) ;;
        "${COMP_WORDS[COMP_CWORD]}"*) COMPREPLY+=("$word") ;;
        esac
    done
}

complete -o default -F _agentguard agentguard
