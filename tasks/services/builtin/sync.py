"""One `sync` call: renew the lease, store what was done, and hand out what is due."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from uuid import UUID

from evals.engine.decision import decide
from evals.engine.state import State
from evals.models import Evaluation, Session
from evals.services.states import load_states
from tasks.models import Cron, Task
from tasks.services.builtin.claims import claim_work, decline
from tasks.services.builtin.handout import assignment_of, hand_out, permits_for
from tasks.services.builtin.reports import Clock, accept_updates, running_sessions
from tasks.services.crons import renew_cron
from tasks.services.decisions import log_decision
from tasks.services.leases import lease_of
from tasks.services.queue import live_tasks, release_tasks, settle_tasks
from tasks.worker.protocol import HeldTask, Refusal, SyncAnswer, SyncRequest


def sync(*, request: SyncRequest, clock: Clock) -> SyncAnswer:
    """Safe to repeat: what an answer handed out and the worker does not hold is handed out again.

    It derives the work itself, so a slot opens on time without waiting for `reconcile()`.
    """
    at = clock()
    cron = renew_cron(
        cron_id=request.cron_id, kind=Cron.Kind.BUILTIN, shared=request.only is None, at=at
    )
    answer = SyncAnswer(lease_seconds=lease_of(cron.kind).total_seconds())
    running = _take_reports(request, answer, clock)
    evaluations = _open_to(request)
    answer.ended = _ended(request, evaluations)
    if request.only and not evaluations:
        answer.next_in = 0  # its clock is about to start
    decline(cron=cron, reasons=request.declined, evaluations=evaluations, at=at)
    for evaluation in evaluations:
        if wanted := request.permits.get(evaluation.pk):
            _add_permits(answer, evaluation.pk, permits_for(evaluation, wanted, at=clock()), at)

    if request.mode != "work" or cron.draining:
        release_tasks(cron_id=cron.pk, at=at)
    elif evaluations:
        _give_work(request, answer, cron, evaluations, running, clock, at)
    if request.mode == "leave":
        cron.delete()
    elif unheld := running.keys() - set(request.holding):
        again = Session.objects.filter(pk__in=unheld).select_related("slot")
        answer.sessions += [assignment_of(session, at=at) for session in again]
    answer.took = (clock() - at).total_seconds()
    return answer


def _take_reports(request: SyncRequest, answer: SyncAnswer, clock: Clock) -> dict[UUID, UUID]:
    """Returns the sessions that the worker still has running, each with its evaluation."""
    running = running_sessions(request.cron_id)
    ended: set[UUID] = set()
    if request.updates:
        ended = accept_updates(
            cron_id=request.cron_id, updates=request.updates, running=running, clock=clock
        )
        running = running_sessions(request.cron_id)
    named = {*request.holding, *(update.session_id for update in request.updates)}
    if late := named - ended - running.keys():
        statuses = dict(Session.objects.filter(pk__in=late).values_list("pk", "status"))
        answer.refused = [
            Refusal(session_id=id_, code=f"session_{statuses.get(id_, 'unknown')}") for id_ in late
        ]
    return running


def _open_to(request: SyncRequest) -> list[Evaluation]:
    executing = Evaluation.objects.filter(status=Evaluation.Status.EXECUTING)
    if request.only:
        return list(executing.filter(pk=request.only, reserved_for=request.cron_id))
    return list(executing.filter(reserved_for="").exclude(runner=Evaluation.Runner.AGENT))


def _ended(request: SyncRequest, evaluations: Sequence[Evaluation]) -> list[UUID]:
    known = {*request.ready, *request.declined, *([request.only] if request.only else [])}
    gone = known - {evaluation.pk for evaluation in evaluations}
    # A reserved worker gets ready while its evaluation is a draft, which may start any moment.
    coming = Evaluation.objects.filter(
        pk__in=gone, reserved_for=request.cron_id, status__in=("draft", "executing")
    )
    return list(gone - set(coming.values_list("pk", flat=True))) if gone else []


def _give_work(
    request: SyncRequest,
    answer: SyncAnswer,
    cron: Cron,
    evaluations: Sequence[Evaluation],
    running: Mapping[UUID, UUID],
    clock: Clock,
    at: datetime,
) -> None:
    tasks = live_tasks().filter(evaluation__in=evaluations)
    live = list(tasks.all())
    states = load_states(evaluations, at=clock())
    held_before = {task.pk for task in live if task.cron_id == cron.pk}
    if settle_tasks(tasks=live, states=states, at=clock()):
        live = list(tasks.all())
    if claim_work(cron_id=cron.pk, live=live, states=states, declined=request.declined, at=clock()):
        live = list(tasks.all())

    spent = {evaluation.pk for evaluation in evaluations if evaluation.budget_spent_at}
    holders: dict[UUID, set[str]] = defaultdict(set)
    for task in live:
        holders[task.evaluation_id].add(task.cron_id)
        if task.cron_id == cron.pk:
            answer.tasks.append(_held(task, budget_spent=task.evaluation_id in spent))
            if task.kind == Task.Kind.ANALYSIS and task.pk not in held_before:
                _log(cron, task.evaluation_id, states[task.evaluation_id])

    ready = {id_: states[id_] for id_ in request.ready if id_ in states}
    due = [id_ for id_, state in ready.items() if cron.pk in holders[id_] and _has_room(state)]
    mine = Counter(running.values())
    free = request.capacity - len(running)
    # Fewest sessions first, and a quarter kept back: a large evaluation must not starve the small.
    most_each = request.capacity if request.only else max(request.capacity * 3 // 4, 1)
    for position, id_ in enumerate(sorted(due, key=mine.__getitem__)):
        limit = min(-(-free // (len(due) - position)), most_each - mine[id_])
        if limit > 0:
            partners = holders[id_] - {cron.pk, ""}
            sessions, permits = hand_out(
                evaluation_id=id_, cron_id=cron.pk, limit=limit, partners=partners, clock=clock
            )
            answer.sessions += [assignment_of(session, at=at) for session in sessions]
            _add_permits(answer, id_, permits, at)
            free -= len(sessions)

    _log_waits(cron, ready)
    if moments := [moment for state in states.values() if (moment := state.next_due_at)]:
        answer.next_in = (min(moments) - at).total_seconds()


def _held(task: Task, *, budget_spent: bool) -> HeldTask:
    return HeldTask.model_validate(
        {
            "id": task.pk,
            "eval_id": task.evaluation_id,
            "kind": task.kind,
            "budget_spent": budget_spent,
        }
    )


def _has_room(state: State) -> bool:
    return state.running < state.concurrency and decide(state).decision_type == "execute_session"


def _add_permits(answer: SyncAnswer, id_: UUID, permits: Sequence[datetime], at: datetime) -> None:
    if permits:
        answer.permits.setdefault(id_, []).extend((p - at).total_seconds() for p in permits)


def _log(cron: Cron, evaluation_id: UUID, state: State) -> None:
    log_decision(evaluation_id=evaluation_id, cron_id=cron.pk, decision=decide(state), at=state.at)


def _log_waits(cron: Cron, states: Mapping[UUID, State]) -> None:
    """A repeated `wait` is logged only when its reason changes."""
    waits = {}
    for id_, state in states.items():
        if (decision := decide(state)).decision_type == "wait":
            waits[str(id_)] = decision.reason
            if cron.waits.get(str(id_)) != decision.reason:
                _log(cron, id_, state)
    if waits != cron.waits:
        Cron.objects.filter(pk=cron.pk).update(waits=waits)
