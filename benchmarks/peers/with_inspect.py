"""The same work in Inspect AI, run by the Python of its own environment. `… SPEC.json`."""

import json
import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, GenerateConfig, get_model
from inspect_ai.scorer import model_graded_qa
from inspect_ai.solver import solver

with open(sys.argv[1]) as file:
    spec = json.load(file)
turns, plan = spec["scenarios"][0]["turns"], spec["plan"]


def model(name):
    config = GenerateConfig(max_connections=plan["concurrency"])
    url = spec["target"]["url"]
    return get_model(f"openai-api/local/{name}", base_url=url, api_key="none", config=config)


@solver
def scripted_user():
    async def solve(state, generate):
        state = await generate(state)
        for turn in turns[1:]:
            state.messages.append(ChatMessageUser(content=turn))
            state = await generate(state)
        return state

    return solve


criterion = spec["scenarios"][0]["criteria"][0]
task = Task(
    dataset=[Sample(input=turns[0], target=criterion) for _ in range(plan["sessions"])],
    solver=scripted_user(),
    scorer=model_graded_qa(model=model("judge"), include_history=True),
)
(log,) = eval(
    task,
    model=model("agent"),
    max_connections=plan["concurrency"],
    max_samples=plan["concurrency"],
    display="none",
    log_dir="inspect-logs",
)
sys.exit(log.status != "success" or log.results.completed_samples != plan["sessions"])
