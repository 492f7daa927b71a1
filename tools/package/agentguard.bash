# bash completion for agentguard
# shellcheck shell=bash

_agentguard_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

# Completes the guarded command, which starts at word $1, as if it stood alone.
_agentguard_command() {
    if (($1 == COMP_CWORD)); then
        _agentguard_offer -c
    elif declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    fi
}

_agentguard_options() {
    local policy='--policy --preset --allow-read --deny-read --allow-write --deny-write
        --allow-net --deny-net --allow-listen --allow-run --deny-run --allow-env --deny-env'
    case $1 in
    '') echo "$policy --log --quiet --worktree --best-effort --version" ;;
    run) echo "$policy --log --quiet --worktree --best-effort" ;;
    trace) echo "$policy --output" ;;
    learn) echo "$policy --output --from" ;;
    why) echo "$policy" ;;
    config) echo "$policy --seatbelt" ;;
    report) echo --json --html ;;
    doctor) echo --json ;;
    esac
}

_agentguard() {
    local commands='run trace learn report why allow config doctor' command='' operands=0 i=1
    COMPREPLY=()
    if ((COMP_CWORD > 1)) && [[ " $commands " == *" ${COMP_WORDS[1]} "* ]]; then
        command=${COMP_WORDS[1]} i=2
    fi
    for (( ; i < COMP_CWORD; i++)); do
        case $command:${COMP_WORDS[i]} in
        *:--) _agentguard_command $((i + 1)) && return ;;
        *:-[pto] | *:--policy | *:--preset | *:--output | *:--log | *:--from | *:--allow-* | *:--deny-* | *:=)
            [[ ${COMP_WORDS[i + 1]} != = ]] || ((i++))
            ((i++))
            ;;
        *:-*) ;;
        :* | run:* | trace:* | learn:*) _agentguard_command "$i" && return ;;
        *) ((++operands)) ;;
        esac
    done

    # An option's value. Where nothing is offered, bash offers file names.
    if ((i > COMP_CWORD)); then
        case ${COMP_WORDS[COMP_CWORD - 1]} in
        -t | --preset) _agentguard_offer -W 'code strict none' ;;
        --allow-env | --deny-env) _agentguard_offer -e ;;
        --allow-run | --deny-run) _agentguard_offer -c ;;
        --allow-net | --deny-net) _agentguard_offer -A hostname ;;
        esac
    elif [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
        _agentguard_offer -W "$(_agentguard_options "$command") --help"
    else
        case $command:$operands in
        why:0 | allow:0) _agentguard_offer -W 'read write net run' ;;
        config:0) _agentguard_offer -W 'show check init trust import' ;;
        :0 | run:0 | trace:0 | learn:0)
            ((COMP_CWORD > 1)) || _agentguard_offer -W "$commands"
            [[ $COMP_CWORD == 1 && -z ${COMP_WORDS[1]} ]] || _agentguard_offer -c
            ;;
        esac
    fi
}

complete -o default -F _agentguard agentguard
