"""The sample agent behind an OpenAI-compatible URL, on loopback."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from agenteval.sample.agent import SampleAgent


@asynccontextmanager
async def serving(agent: SampleAgent) -> AsyncIterator[str]:
    """Yields its base URL."""

    async def complete(request: web.Request) -> web.Response:
        try:
            messages = (await request.json())["messages"]
            text = agent.reply([each["content"] for each in messages if each["role"] == "user"])
        except (ValueError, LookupError, TypeError, AttributeError):
            error = {"message": "Send `messages`, with at least one text from the user."}
            return web.json_response({"error": error}, status=400)
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return web.json_response({"object": "chat.completion", "choices": [choice]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()
