"""Making an evaluation with keys that staff typed, and making it again."""

from collections.abc import Mapping
from datetime import datetime

from django.db import transaction

from evals.engine.spec import Spec
from evals.models import Evaluation
from evals.services.endpoints import remember_key
from evals.services.evaluations import create_evaluation, start_evaluation
from evals.services.sealing import keys_for


@transaction.atomic
def launch_evaluation(
    *, spec: Spec, sealed_keys: Mapping[str, str], start: bool, at: datetime
) -> Evaluation:
    """Nothing is stored unless every key can be read, and was typed for its endpoint's URL."""
    evaluation = create_evaluation(spec=spec, sealed_keys=keys_for(spec, sealed_keys), at=at)
    return start_evaluation(evaluation_id=evaluation.pk, at=at) if start else evaluation


@transaction.atomic
def set_up_evaluation(
    *, spec: Spec, sealed_keys: Mapping[str, str], start: bool, at: datetime
) -> Evaluation:
    evaluation = launch_evaluation(spec=spec, sealed_keys=sealed_keys, start=start, at=at)
    if key := sealed_keys.get("target"):
        remember_key(target=evaluation.target, sealed_key=key)
    return evaluation


def run_again(*, evaluation: Evaluation, at: datetime) -> Evaluation:
    """Start a new evaluation with the same spec and stored keys."""
    return launch_evaluation(
        spec=evaluation.spec, sealed_keys=evaluation.sealed_keys, start=True, at=at
    )
