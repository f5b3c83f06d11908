#!/usr/bin/env bash
# Runs a command while llama-server listens on port 8080: beside_server.sh LOG COMMAND...
# The server takes its other settings from LLAMA_* variables.
set -euo pipefail
log=$1
shift

exec 3< <(exec llama-server --host 127.0.0.1 --port 8080 --offline --temp 0 2>&1)
server=$!
line=
until [[ $line == *"server is listening"* ]]; do
    if ! IFS= read -r line <&3; then
        echo "llama-server did not start:" | cat - "$log" >&2
        exit 99
    fi
    echo "$line" >>"$log"
done
cat <&3 >>"$log" &
logger=$!

trap 'kill "$server"; wait "$logger"' EXIT
"$@" 3<&-
