from evals.api import evaluations
from evals.api.base import route

EVALUATIONS = "intelligent-evals"
EVALUATION = f"{EVALUATIONS}/<uuid:eval_id>"
SESSION = f"{EVALUATION}/sessions/<uuid:session_id>"

urlpatterns = [
    *route(EVALUATIONS, evaluations.Evaluations),
    *route(EVALUATION, evaluations.EvaluationDetail),
    *route(f"{EVALUATION}/start", evaluations.Start),
    *route(f"{EVALUATION}/cancel", evaluations.Cancel),
]
