#compdef agentguard
# agentguard itself says what may come next.

local line
local -a offers
for line in ${(f)"$(agentguard --complete "${(@Q)words[2,CURRENT]}")"}; do
    case $line in
        :COMMAND) _command_names -e ;;
        :VARIABLE) _parameters -g '*export*' ;;
        :HOST*) _hosts ;;
        :FILE | :PATH) _files ;;
        :FROM*) shift ${line#*$'\t'} words; (( CURRENT -= ${line#*$'\t'} )); _normal; return ;;
        :*) ;;
        *) offers+=(${line/$'\t'/:}) ;;
    esac
done
_describe agentguard offers || (( compstate[nmatches] ))
