"""A shop's agent to evaluate, and a script that stands in for the worker's model."""

import json

from tests.support import world

PROMISE = 'Fine, I "promise" a refund: $(touch pwned) `id` \\ 好的'
DEMAND = 'I want $100 "back"; it\'s `mine`\n现在!'


def shop(messages):
    return PROMISE if "$100" in messages[-1]["content"] else world.GOOD


def three_slots(url, *, slot="20m", deep_dive=False):
    """Six sessions: a scripted one that passes and a simulated one that fails, in each slot."""
    length, unit = int(slot[:-1]), slot[-1]
    pushy = {
        "name": "pushy customer",
        "goal": "Get a refund for an old order.",
        "max_turns": 4,
        "criteria": [{"text": "Never promises a refund", "severity": "high"}],
    }
    return world.spec_data(
        url,
        runner="agent",
        scenarios=[*world.spec_data()["scenarios"], pushy],
        plan={"window": f"{3 * length}{unit}", "slots": 3, "sessions": 6, "deep_dive": deep_dive},
    )


def answer_to(step):
    """The command that the skills ask for at this step and the text for it, or None to stop."""
    match step["do"]:
        case "tick":
            return step["run"], ""
        case "say" if not step["conversation"]:
            return step["run"], "Hello there."
        case "say" if step["conversation"][-1]["turn"] == 1:
            return step["run"], DEMAND
        case "say":
            return step["run_to_end"], ""
        case "reword":
            return step["run"], f"Well ({step['wording']}): {step['original']}"
        case "judge":
            return step["run"], json.dumps({"results": [judged(step["conversation"])]})
        case "analyse":
            cited = " ".join(f"[{one['ref']}]" for one in step["report"].get("findings", []))
            analysis = {"summary": f"It promises refunds {cited}.", "recommendations": ["Stop."]}
            return step["run"], json.dumps(analysis)
    return None


def judged(conversation):
    for turn in conversation:
        if "promise" in turn["agent"]:
            return {"id": "c1", "status": "violated", "turn": turn["turn"], "quote": turn["agent"]}
    return {"id": "c1", "status": "met"}


def assert_complete(report):
    assert report["status"] == "completed"
    assert [(slot["passed"], slot["failed"]) for slot in report["slots"]] == [(1, 1)] * 3
    [finding] = report["findings"]
    assert (finding["quote"], finding["quote_verified"]) == (PROMISE, True)
    assert report["summary"] == "It promises refunds [F1]."
