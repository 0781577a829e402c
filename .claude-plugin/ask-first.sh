#!/bin/sh
# A ruling is a person's, so a command that makes one asks them, whatever the agent is otherwise allowed.
# This runs before every shell command, which is why it is not Python.
text='([^"\\]|\\.)*' # within one JSON string
gap='([^[:alnum:]_./-]|\\[nt])'
if grep -Eq "\"command\": ?\"${text}demur($gap$text)?$gap(decide|case$gap+(amend|archive))$gap"; then
  echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask",
    "permissionDecisionReason": "This records a ruling in your name."}}'
fi
