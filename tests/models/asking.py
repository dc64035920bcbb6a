"""One request straight to the provider of `openai(...)`, for what a single reply holds."""

import asyncio
from pathlib import Path

from swarmlang.contracts import Draw, Message, Progress, Request
from swarmlang.ir.models import OpenAIModel, Price
from swarmlang.ir.types import TEXT
from swarmlang.models.registry import make_provider

APIS = ["chat", "responses"]


def ask(api, model=None, **fields):
    """The reply, with no time in it. `model` has settings, and `fields` are the request's."""
    settings = {"price": Price(input=1, output=2, cached=0.5), **(model or {})}
    request = Request((Message("user", "Hi"),), TEXT, None, None, Draw(0, "row", "node"))

    async def once():
        provider = make_provider(OpenAIModel(name="x", api=api, **settings), Path(), Progress())
        await provider.prepare()
        try:
            return await provider.complete(request._replace(**fields))
        finally:
            await provider.close()

    return asyncio.run(once())._replace(seconds=0)
