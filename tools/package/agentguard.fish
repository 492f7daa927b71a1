# fish completion for agentguard, which itself says what may come next

function __agentguard_complete
    set -l words (commandline -opc)[2..]
    set -l typed (commandline -ct)
    for line in (agentguard --complete $words "$typed")
        switch $line
            case :COMMAND
                complete --do-complete "$typed"
            case :VARIABLE
                set -xn
            case :FILE :PATH
                __fish_complete_path "$typed"
            case ':FROM*'
                set -l first (string split -f 2 \t $line)
                complete --do-complete (string join ' ' -- (string escape -- $words[$first..]) "$typed")
            case ':*'
            case '*'
                printf '%s\n' $line
        end
    end
end

complete -c agentguard -f -a '(__agentguard_complete)'
