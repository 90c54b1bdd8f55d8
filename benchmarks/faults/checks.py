"""What must hold after any faults. Each check reads a round's evidence and yields what is wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

# From the server's clock to the target's: an answer, a permit and a request, on a busy machine.
LATE_SECONDS = 3.0


def evaluations_end(evidence: dict) -> Iterator[str]:
    for evaluation in evidence["evaluations"]:
        if evaluation["status"] != "completed":
            yield f"evaluation {evaluation['name']} is {evaluation['status']}"
    for session in evidence["sessions"]:
        if session["status"] not in ("completed", "lost"):
            yield f"session {session['id']} is {session['status']}"


def platform_recovers(evidence: dict) -> Iterator[str]:
    if not evidence["healthy"]:
        yield "/healthz did not return to 200"
    if any(code is not None for code in evidence["exit_codes"]):
        yield f"serve or a worker ended by itself: {evidence['exit_codes']}"
    if odd := evidence["statuses"].keys() - {"200", "409", "503"}:
        yield f"workers were answered with {sorted(odd)}"


def counts_add_up(evidence: dict) -> Iterator[str]:
    verdicts = {verdict["session_id"]: verdict["outcome"] for verdict in evidence["verdicts"]}
    for evaluation in evidence["evaluations"]:
        slots = [slot for slot in evidence["slots"] if slot["evaluation_id"] == evaluation["id"]]
        sessions = [s for s in evidence["sessions"] if s["evaluation_id"] == evaluation["id"]]
        judged = [s for s in sessions if s["slot_id"] and s["id"] in verdicts]
        made = Counter(session["slot_id"] for session in judged)
        for slot in slots:
            least = 0 if slot["ends_at"] else slot["quota"]
            if not least <= made[slot["id"]] <= slot["quota"]:
                yield f"slot {slot['id']} has {made[slot['id']]} results of {slot['quota']}"
        outcomes = Counter(verdicts[session["id"]] for session in judged)
        planned = sum(slot["quota"] for slot in slots)
        counted = {
            "planned": planned,
            "passed": outcomes["pass"],
            "failed": outcomes["fail"],
            "errored": outcomes["error"],
            "missed": planned - len(judged),
        }
        if not counted.items() <= (evaluation["reported"] or {}).items():
            yield f"the report says {evaluation['reported']}, and the rows {counted}"
        if (most := most_at_once(sessions)) > evaluation["concurrency"]:
            yield f"{most} sessions of {evaluation['name']} ran at once"


def most_at_once(sessions: list[dict]) -> int:
    changes = [(session["created_at"], 1) for session in sessions]
    changes += [(session["ended_at"], -1) for session in sessions if session["ended_at"]]
    return max(accumulate(change for _, change in sorted(changes)), default=0)


def nothing_acknowledged_is_lost(evidence: dict) -> Iterator[str]:
    stored = {(m["session_id"], m["turn"], m["role"]): m["content"] for m in evidence["messages"]}
    for session, turn, *texts in evidence["acknowledged_turns"]:
        if [stored.get((session, turn, role)) for role in ("user", "assistant")] != texts:
            yield f"turn {turn} of session {session} is not stored as it was sent"
    results = defaultdict(dict)
    for result in evidence["results"]:
        results[result["session_id"]][result["rule_id"]] = result["status"]
    judged = {verdict["session_id"] for verdict in evidence["verdicts"]}
    for session, given in evidence["acknowledged_verdicts"].items():
        if session not in judged or results[session] != given:
            yield f"the verdict of session {session} is not stored as it was sent"


def nothing_is_doubled(evidence: dict) -> Iterator[str]:
    judged = {verdict["session_id"] for verdict in evidence["verdicts"]}
    replies = [message for message in evidence["messages"] if message["role"] == "assistant"]
    once = {
        "a reply was stored": [reply["content"] for reply in replies if reply["complete"]],
        "a turn was sent to the target": [(a["session"], a["turn"]) for a in evidence["arrivals"]],
        "a place was judged": [
            (session["slot_id"], session["finding_id"], session["place"])
            for session in evidence["sessions"]
            if session["id"] in judged
        ],
    }
    for what, keys in once.items():
        yield from (f"{what} {n} times: {key}" for key, n in Counter(keys).items() if n > 1)
    owners = {session["id"]: session["evaluation_id"] for session in evidence["sessions"]}
    for evaluation in evidence["evaluations"]:
        own = [reply for reply in replies if owners[reply["session_id"]] == evaluation["id"]]
        used = sum(reply["output_tokens"] for reply in own)
        if (charged := evaluation["usage"].get("target", {}).get("output", 0)) != used:
            yield f"{evaluation['name']} was charged {charged} tokens for replies of {used}"


def sessions_begin_in_their_slots(evidence: dict) -> Iterator[str]:
    """By the server's record, and by when the target first heard of them."""
    slots = {slot["id"]: slot for slot in evidence["slots"]}
    heard = {a["session"]: a["at"] for a in evidence["arrivals"] if a["turn"] == 1}
    freezes = [fault for fault in evidence["faults"] if fault["kind"] == "worker_stop"]
    for unknown in heard.keys() - {session["id"] for session in evidence["sessions"]}:
        yield f"the target heard of session {unknown}, and the server did not"
    for session in evidence["sessions"]:
        if not session["slot_id"]:
            continue
        slot = slots[session["slot_id"]]
        start, end = slot["starts_at"], slot["ends_at"] or float("inf")
        if not start <= session["created_at"] < end:
            yield f"session {session['id']} was created outside its slot"
        # A worker can be frozen between looking at its clock and sending.
        thaws = [freeze["ended"] for freeze in freezes if freeze["began"] < end + LATE_SECONDS]
        if not start <= heard.get(session["id"], start) < max([end, *thaws]) + LATE_SECONDS:
            yield f"session {session['id']} reached the target outside its slot"


CHECKS = (
    evaluations_end,
    platform_recovers,
    counts_add_up,
    nothing_acknowledged_is_lost,
    nothing_is_doubled,
    sessions_begin_in_their_slots,
)


def problems(evidence: dict) -> list[str]:
    return [f"{check.__name__}: {problem}" for check in CHECKS for problem in check(evidence)]
