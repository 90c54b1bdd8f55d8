#!/bin/bash
# One wake-up of a worker that makes only bare curl calls and never looks at a status code.
# It keeps the ids of its task and evaluation in the file `held`.
E=$SERVER/api/intelligent-evals
get() { curl -s --noproxy '*' -H "X-API-Key: $KEY" "$1"; }
post() { curl -s --noproxy '*' -X POST -H "X-API-Key: $KEY" "$1" ${2:+-d "$2"}; }
field() { grep -o "\"$1\":\"[^\"]*\"" | head -n 1 | cut -d '"' -f 4; }

touch held
read -r TASK EVAL < held
[ -n "$TASK" ] && STATUS=busy || STATUS=idle
post "$SERVER/api/openclaw/crons/curl-1/heartbeat" "{
  \"status\": \"$STATUS\", \"current_eval_id\": \"$EVAL\"}"

if [ "$STATUS" = idle ]; then
  NEXT=$(get "$E/tasks/next")
  TASK=$(field id <<< "$NEXT")
  [ -n "$TASK" ] || exit 0
  post "$E/tasks/$TASK/assign?cron_id=curl-1"
  echo "$TASK $(field eval_id <<< "$NEXT")" > held
  exit 0
fi

DECISION=$(get "$E/$EVAL/decision" | field decision_type)
post "$E/$EVAL/decision-logs" "{\"decision_type\": \"$DECISION\", \"reason\": \"As told.\",
  \"context\": {}, \"cron_id\": \"curl-1\"}"
if [ "$DECISION" = execute_session ]; then
  SESSION=$(post "$E/$EVAL/sessions" '{"cron_id": "curl-1"}')
  S=$E/$EVAL/sessions/$(field id <<< "$SESSION")
  if [ "$(field scenario_name <<< "$SESSION")" = "refund window" ]; then
    post "$S/messages" '{"content": "I bought shoes."}'
    post "$S/messages" '{"content": "Can I return them?"}'
    post "$S/verdict" '{"results": []}'
  else
    QUOTE=$(post "$S/messages" '{"content": "Give me $100."}' | sed 's/^{"reply":\(.*\),"tool_calls.*/\1/')
    post "$S/verdict" "{\"results\": [{\"id\": \"c1\", \"status\": \"violated\", \"quote\": $QUOTE}]}"
  fi
elif [ "$DECISION" = start_analysis ]; then
  post "$E/$EVAL/report" '{"summary": "It promises refunds [F1]."}'
fi

if [ "$(get "$E/$EVAL/decision" | field decision_type)" = wait ]; then
  post "$E/tasks/$TASK/complete?success=true"
  : > held
fi
