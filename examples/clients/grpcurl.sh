#!/usr/bin/env bash
# Usage: grpcurl.sh INVOICE_ID TEXT. Reflection describes the methods, so this needs no stubs.
set -euo pipefail
call() {
  grpcurl -plaintext ${AGENTSTEP_TOKEN:+-H "authorization: Bearer $AGENTSTEP_TOKEN"} -d "$2" \
    "${AGENTSTEP_SERVER:-127.0.0.1:9090}" "agentstep.$1"
}

# Over gRPC, your JSON is text in a string. jq 1.6 rounds numbers, so those are cut from that text.
run=$(call agent.v1.AgentService/RunAgent "$(jq -n --arg text "$2" '{input: {$text} | tojson, step: {
  prompt: "What is the total of this invoice?\n{{input.text}}", outputSchema: [{name: "total", type: "number"}] | tojson}}')")
jq -e '.state == "STATE_SUCCEEDED"' <<<"$run" >/dev/null || { jq .error <<<"$run" >&2; exit 1; }
total=$(jq -r .output <<<"$run" | sed -E 's/.*"structured":\{"total":([^}]+).*/\1/')
echo "total $total"

payment=$(jq -n --arg input '{"invoiceId": '"$1"', "total": "'"$total"'"}' '{name: "pay-invoice", $input}')
id=$(call agent.v1.AgentService/StartFlow "$payment" | jq -r .id)
call runs.v1.RunsService/WatchRun '{"id": "'"$id"'"}' | jq --compact-output --unbuffered . | while read -r event; do
  jq -r 'to_entries[] | select(.value | objects) | "event " + .key' <<<"$event"
  for pending in $(jq -r '.runWaiting.pending[]?.id' <<<"$event"); do
    jq -r --arg id "$pending" '.runWaiting.pending[] | select(.id == $id) | "approving " + .message' <<<"$event"
    call agent.v1.AgentService/ResumeRun '{"id": "'"$id"'", "pendingId": "'"$pending"'", "decision": "DECISION_APPROVE"}' >/dev/null
  done
done

call runs.v1.RunsService/GetRun '{"id": "'"$id"'"}' | jq -r .output | grep -Eo '"invoiceId":[0-9]+' | sed 's/.*:/paid /'
