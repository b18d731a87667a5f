# A scripted MCP server on stdio. It appends what it is sent to ./received.
# $1 is its list of tools, $2 the code that handles a call, and $3 code to run before anything else.
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { reply "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
send() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
tools=$1
eval "$3"
while read -r line; do
    printf '%s\n' "$line" >>received
    id=${line#*\"id\":}
    id=${id%%,*}
    case $line in
    *'"method":"initialize"'*)
        reply '{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *'"method":"tools/list"'*) reply "{\"tools\":$tools}" ;;
    *'"method":"tools/call"'*) eval "$2" ;;
    esac
done
