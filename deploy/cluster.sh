#!/usr/bin/env bash
# Starts two replicas of each service on loopback, on the PostgreSQL at $1, until Ctrl-C.
# Further arguments, such as --config FILE, go to the agent and tools replicas.
set -euo pipefail
agentstep=$(dirname "$0")/../bin/agentstep
storage=(--database "${1:?give a PostgreSQL URL}")
shift
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT

for replica in 1 2; do
  "$agentstep" serve --services template --grpc "127.0.0.1:911$replica" &
  "$agentstep" serve --services tools --grpc "127.0.0.1:912$replica" "${storage[@]}" "$@" &
  "$agentstep" serve --services runs --grpc "127.0.0.1:913$replica" "${storage[@]}" &
  "$agentstep" serve --services agent --grpc "127.0.0.1:909$replica" --http "127.0.0.1:808$replica" "$@" \
    --template-addr 127.0.0.1:9111,127.0.0.1:9112 --tools-addr 127.0.0.1:9121,127.0.0.1:9122 --runs-addr 127.0.0.1:9131,127.0.0.1:9132 &
done
echo "REST on http://127.0.0.1:8081 and :8082; Ctrl-C stops it all" >&2
wait
