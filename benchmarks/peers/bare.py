"""The least that the work can cost: bare aiohttp, storing nothing. `bare.py SPEC.json`."""

import asyncio
import json
import sys

import aiohttp


async def main(spec: dict) -> None:
    room = asyncio.Semaphore(spec["plan"]["concurrency"])
    url = spec["target"]["url"] + "/chat/completions"
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:

        async def ask(model: str, messages: list[dict]) -> str:
            async with http.post(url, json={"model": model, "messages": messages}) as answer:
                return (await answer.json())["choices"][0]["message"]["content"]

        async def converse() -> None:
            async with room:
                messages = []
                for turn in spec["scenarios"][0]["turns"]:
                    messages.append({"role": "user", "content": turn})
                    messages.append({"role": "assistant", "content": await ask("agent", messages)})
                await ask("judge", [{"role": "user", "content": json.dumps(messages)}])

        await asyncio.gather(*(converse() for _ in range(spec["plan"]["sessions"])))


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        asyncio.run(main(json.load(file)))
