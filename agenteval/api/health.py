"""/healthz."""

from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt

from agenteval.api.errors import error_answer
from evals.engine.version import VERSION
from tasks.services import pulses


@csrf_exempt
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        reconciling = pulses.is_running(pulses.RECONCILE, at=timezone.now())
    except Error:
        return error_answer(503, "database_unavailable", "The database does not answer.")
    if not reconciling:
        return error_answer(503, "scheduler_stalled", "reconcile() has not run lately.")
    return JsonResponse({"status": "ok", "version": VERSION})
