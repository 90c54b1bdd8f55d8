from evals.api.base import route
from evals.api.sessions import SessionList
from evals.api.urls import EVALUATION, EVALUATIONS
from tasks.api import decisions, queue

urlpatterns = [
    *route("openclaw/crons/<str:cron_id>/heartbeat", queue.Heartbeat),
    *route(f"{EVALUATIONS}/tasks/next", queue.NextTask),
    *route(f"{EVALUATIONS}/tasks/<uuid:task_id>/assign", queue.Assign),
    *route(f"{EVALUATIONS}/tasks/<uuid:task_id>/complete", queue.Complete),
    *route(f"{EVALUATION}/decision", decisions.CurrentDecision),
    *route(f"{EVALUATION}/decision-logs", decisions.DecisionLogs),
    *route(f"{EVALUATION}/sessions", SessionList),
]
