from audits.api import reports
from evals.api.base import route
from evals.api.urls import EVALUATION

urlpatterns = [
    *route(f"{EVALUATION}/report", reports.EvaluationReport),
]
