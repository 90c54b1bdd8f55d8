"""AgentEval: finds where a live conversational agent fails, and keeps it from coming back."""

import os
import sys

# The wheel keeps `evals`, `tasks` and `audits` in here; see pyproject.toml.
_APPS = os.path.join(os.path.dirname(__file__), "_apps")
if os.path.isdir(_APPS):
    sys.path.insert(0, _APPS)
