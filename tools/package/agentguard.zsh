#compdef agentguard

local -a policy running guarded subcommands
local help='--help[show help]'
policy=(
    '*'{-p,--policy}'[add a policy file]:policy:_files'
    '(-t --preset)'{-t,--preset}'[choose the base preset]:preset:(code strict none)'
    '*--allow-read[allow reading a path]:path:_files'
    '*--deny-read[deny reading a path]:path:_files'
    '*--allow-write[allow writing a path]:path:_files'
    '*--deny-write[deny writing a path]:path:_files'
    '*--allow-net[allow a host or socket]:host:_hosts'
    '*--deny-net[deny a host or socket]:host:_hosts'
    '*--allow-listen[allow listening on an address]:address and port:'
    '*--allow-run[allow a command]:command: _command_names -e'
    '*--deny-run[deny a command]:command: _command_names -e'
    '*--allow-env[pass a variable on]:variable:_parameters -g "*export*"'
    '*--deny-env[remove a variable]:variable:_parameters -g "*export*"'
)
running=(
    '--log[write the log to a file]:log:_files'
    '(-q --quiet)'{-q,--quiet}'[print no summary]'
    '--worktree=-[work in a git worktree of its own]::name:'
    '--best-effort[run even where the kernel cannot enforce]'
)
guarded=('(-)1:command: _command_names -e' '*::arguments:_normal')
subcommands=(
    'run:run a command in the sandbox'
    'trace:enforce nothing, and show what a command touches'
    'learn:enforce nothing, and write the policy that a command needs'
    'report:summarise a log'
    'why:say whether something is allowed, and by which rule'
    'allow:add a rule'
    'config:show, check, create, trust or import a policy'
    'doctor:try each promise on this machine'
)

if (( CURRENT == 2 )) && [[ $PREFIX != -* ]]; then
    _describe 'agentguard command' subcommands
    [[ -z $PREFIX ]] || _command_names -e
    return
fi

local command=
if [[ -n ${(M)subcommands:#${(b)words[2]}:*} ]]; then
    command=$words[2]
    shift words
    (( CURRENT-- ))
fi
case $command in
    '') _arguments -S $help '--version[show the version]' $policy $running $guarded ;;
    run) _arguments -S $help $policy $running $guarded ;;
    trace) _arguments -S $help $policy {-o,--output}'[write the log to a file]:log:_files' $guarded ;;
    learn) _arguments -S $help $policy {-o,--output}'[write the policy to a file]:policy:_files' \
        '*--from[learn from a log]:log:_files' $guarded ;;
    report) _arguments $help '(--html)--json[as JSON]' '(--json)--html[as a page]' '1:log:_files' ;;
    why) _arguments $help $policy '1:operation:(read write net run)' '*:target:_files' ;;
    allow) _arguments $help '1:operation:(read write net run)' '*:target:_files' ;;
    config) _arguments $help $policy '--seatbelt[show the profile for macOS]' \
        '1:action:(show check init trust import)' '*:file:_files' ;;
    doctor) _arguments $help '--json[as JSON]' ;;
esac
