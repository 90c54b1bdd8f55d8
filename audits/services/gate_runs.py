"""Storing gate runs."""

import hashlib
from collections import Counter
from datetime import datetime

from django.db import transaction

from audits.models import GateCase, GateRun
from audits.services.gate_documents import GateRunDocument


def record_gate_run(*, document: GateRunDocument, at: datetime) -> tuple[GateRun, bool]:
    """The run, and whether it is new. A repeat gets the first upload's run, unchanged."""
    key = (
        document.idempotency_key or hashlib.sha256(document.model_dump_json().encode()).hexdigest()
    )
    counts = Counter(case.result for case in document.cases)
    values = document.model_dump(exclude={"cases", "idempotency_key", "repository"})
    values |= {"passed": counts["pass"], "failed": counts["fail"], "skipped": counts["skip"]}
    # Of two uploads that race, the unique constraint holds one back until the other's cases are in.
    with transaction.atomic():
        run, new = GateRun.objects.get_or_create(
            repository=document.repository,
            idempotency_key=key,
            defaults=values | {"created_at": at},
        )
        if new:
            cases = [
                GateCase(
                    run=run,
                    repository=run.repository,
                    started_at=run.started_at,
                    case_id=case.id,
                    trend=case.trend or "",
                    **case.model_dump(exclude={"id", "trend"}),
                )
                for case in document.cases
            ]
            GateCase.objects.bulk_create(cases, batch_size=1000)
    return run, new
