#!/usr/bin/env bash
# Usage: curl.sh INVOICE_ID TEXT. Does over REST what the other clients do over gRPC.
set -euo pipefail
api() {
  curl --silent --show-error --fail-with-body --no-buffer ${AGENTSTEP_TOKEN:+--oauth2-bearer "$AGENTSTEP_TOKEN"} \
    "http://${AGENTSTEP_SERVER:-127.0.0.1:8080}/v1/$1" "${@:2}"
}

# jq 1.6 rounds numbers, so those are cut from the text.
run=$(jq -n --arg text "$2" '{input: {$text}, step: {prompt: "What is the total of this invoice?\n{{input.text}}",
  outputSchema: [{name: "total", type: "number"}]}}' | api agents:run -d @-)
jq -e '.state == "STATE_SUCCEEDED"' <<<"$run" >/dev/null || { jq .error <<<"$run" >&2; exit 1; }
total=$(sed -E 's/.*"structured":\{"total":([^}]+).*/\1/' <<<"$run")
echo "total $total"

id=$(api flows/pay-invoice:start -d '{"input": {"invoiceId": '"$1"', "total": "'"$total"'"}}' | jq -r .id)
api "runs/$id/events" -H 'Accept: text/event-stream' | while read -r field event; do
  [[ $field == data: ]] || continue
  jq -r 'to_entries[] | select(.value | objects) | "event " + .key' <<<"$event"
  for pending in $(jq -r '.runWaiting.pending[]?.id' <<<"$event"); do
    jq -r --arg id "$pending" '.runWaiting.pending[] | select(.id == $id) | "approving " + .message' <<<"$event"
    api "runs/$id:resume" -d '{"pendingId": "'"$pending"'", "decision": "approve"}' >/dev/null
  done
done

api "runs/$id" | grep -Eo '"output":\{"invoiceId":[0-9]+' | sed 's/.*:/paid /'
