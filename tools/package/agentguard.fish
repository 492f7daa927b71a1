# fish completion for agentguard

# Prints the agentguard command on the line ("run" if it is implied), then its operands so far.
function __agentguard_words
    set -l words (commandline -opc)
    set -e words[1]
    set -l command run
    if contains -- "$words[1]" run trace learn report why allow config doctor
        set command $words[1]
        set -e words[1]
    end
    while string match -q -- '-*' "$words[1]"
        if string match -qr -- '^(-[pto]|--(policy|preset|output|log|from|(allow|deny)-[a-z]+))$' $words[1]
            set -e words[1]
        end
        set -e words[1]
    end
    printf '%s\n' $command $words
end

# Whether the line is in one of the given commands, before its first operand.
function __agentguard_before
    set -l words (__agentguard_words)
    test (count $words) = 1; and contains -- $words[1] $argv
end

function __agentguard_in
    contains -- (__agentguard_words)[1] $argv
end

function __agentguard_guarded
    set -l words (__agentguard_words)
    set -e words[1]
    complete --do-complete (string join ' ' -- (string escape -- $words) (commandline -ct))
end

set -l first 'test (count (commandline -opc)) = 1'
complete -c agentguard -n $first -f -a run -d 'Run a command in the sandbox'
complete -c agentguard -n $first -f -a trace -d 'Show what a command touches'
complete -c agentguard -n $first -f -a learn -d 'Write the policy that a command needs'
complete -c agentguard -n $first -f -a report -d 'Summarise a log'
complete -c agentguard -n $first -f -a why -d 'Say whether something is allowed'
complete -c agentguard -n $first -f -a allow -d 'Add a rule'
complete -c agentguard -n $first -f -a config -d 'Show, check, create, trust or import a policy'
complete -c agentguard -n $first -f -a doctor -d 'Try each promise on this machine'
complete -c agentguard -n $first -l version -d 'Show the version'
complete -c agentguard -n '__agentguard_before run trace learn report why allow config doctor' -l help -d 'Show help'

set -l policy '__agentguard_before run trace learn; or __agentguard_in why config'
complete -c agentguard -n $policy -s p -l policy -r -F -d 'Add a policy file'
complete -c agentguard -n $policy -s t -l preset -x -a 'code strict none' -d 'Choose the base preset'
complete -c agentguard -n $policy -l allow-read -r -F -d 'Allow reading a path'
complete -c agentguard -n $policy -l deny-read -r -F -d 'Deny reading a path'
complete -c agentguard -n $policy -l allow-write -r -F -d 'Allow writing a path'
complete -c agentguard -n $policy -l deny-write -r -F -d 'Deny writing a path'
complete -c agentguard -n $policy -l allow-net -x -d 'Allow a host or socket'
complete -c agentguard -n $policy -l deny-net -x -d 'Deny a host or socket'
complete -c agentguard -n $policy -l allow-listen -x -d 'Allow listening on an address'
complete -c agentguard -n $policy -l allow-run -x -d 'Allow a command'
complete -c agentguard -n $policy -l deny-run -x -d 'Deny a command'
complete -c agentguard -n $policy -l allow-env -x -a '(set -xn)' -d 'Pass a variable on'
complete -c agentguard -n $policy -l deny-env -x -a '(set -xn)' -d 'Remove a variable'

complete -c agentguard -n '__agentguard_before run' -l log -r -F -d 'Write the log to a file'
complete -c agentguard -n '__agentguard_before run' -s q -l quiet -d 'Print no summary'
complete -c agentguard -n '__agentguard_before run' -l worktree -d 'Work in a git worktree of its own'
complete -c agentguard -n '__agentguard_before run' -l best-effort -d 'Run even where the kernel cannot enforce'
complete -c agentguard -n '__agentguard_before trace learn' -s o -l output -r -F -d 'Write to a file'
complete -c agentguard -n '__agentguard_before learn' -l from -r -F -d 'Learn from a log'
complete -c agentguard -n '__agentguard_in report doctor' -l json -d 'As JSON'
complete -c agentguard -n '__agentguard_in report' -l html -d 'As a page'
complete -c agentguard -n '__agentguard_in config' -l seatbelt -d 'Show the profile for macOS'

complete -c agentguard -n '__agentguard_before why allow' -f -a 'read write net run'
complete -c agentguard -n '__agentguard_before config' -f -a 'show check init trust import'
complete -c agentguard -n '__agentguard_in run trace learn' -f -a '(__agentguard_guarded)'
