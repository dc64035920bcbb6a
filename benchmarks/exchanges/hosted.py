"""Replays recorded exchanges with Anthropic, Gemini and Bedrock through the real providers.

    python benchmarks/exchanges/hosted.py FOLDER

The folder holds `anthropic.jsonl.gz`, `gemini.jsonl.gz` and `bedrock.jsonl.gz`, with `host`,
`request`, `status`, `headers` and `response` on each line. A server on loopback plays each
response. What the provider makes of it is compared with a reading of the JSON that shares no code
with swarmlang, and with the cost that genai-prices works out from the response itself.
"""

import asyncio
import gzip
import json
import math
import os
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import genai_prices
from aiohttp import web

from swarmlang.contracts import Draw, Message, Progress, Provider, Request
from swarmlang.diagnostics import SwarmError
from swarmlang.ir.models import MODELS
from swarmlang.ir.types import TEXT
from swarmlang.models.registry import make_provider

Json = dict[str, Any]
BEDROCK_MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
"""Bedrock names the model in the path, which was not recorded, so all are priced as this one."""
NEVER_ASKED = ("web_search", "audio", "video")
"""What a service bills at other rates, and what no request of swarmlang's has."""


class Reading(NamedTuple):
    model: str
    text: str
    calls: list[tuple[str, Json]]
    finish: str
    billed: Json
    """The part of the response from which genai-prices reads the usage."""


def events(stream: str) -> list[Json]:
    return [json.loads(line[5:]) for line in stream.split("\n") if line.startswith("data:")]


def read_anthropic(message: Any) -> Reading:
    if isinstance(message, str):
        first, *rest = events(message)
        message, arguments = first["message"], dict[int, str]()
        for event in rest:
            delta, index = event.get("delta", {}), event.get("index")
            if event["type"] == "content_block_start":
                message["content"].append(event["content_block"])
            elif event["type"] == "message_delta":
                message |= delta | {"usage": message["usage"] | event["usage"]}
            elif "text" in delta:
                message["content"][index]["text"] += delta["text"]
            elif delta.get("partial_json"):
                arguments[index] = arguments.get(index, "") + delta["partial_json"]
        for index, written in arguments.items():
            message["content"][index]["input"] = json.loads(written)
    blocks = message["content"]
    return Reading(
        message["model"],
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"],
        {"max_tokens": "cut off", "refusal": "refused"}.get(message["stop_reason"], "stop"),
        message,
    )


def read_google(response: Any) -> Reading:
    chunks = events(response) if isinstance(response, str) else [response]
    candidates = [candidate for chunk in chunks for candidate in chunk.get("candidates", [])]
    parts = [part for one in candidates for part in one.get("content", {}).get("parts", [])]
    calls = [part["functionCall"] for part in parts if "functionCall" in part]
    reason = candidates[-1].get("finishReason") if candidates else None
    return Reading(
        chunks[-1]["modelVersion"].removeprefix("models/"),
        "".join(part.get("text", "") for part in parts if not part.get("thought")),
        [(call["name"], call.get("args", {})) for call in calls],
        {"STOP": "stop", "MAX_TOKENS": "cut off"}.get(reason, "refused"),
        chunks[-1],
    )


def read_bedrock(response: Json) -> Reading:
    blocks = response["output"]["message"]["content"]
    cited = [
        c for block in blocks for c in block.get("citationsContent", {}).get("content", [block])
    ]
    uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    return Reading(
        BEDROCK_MODEL,
        "".join(block.get("text", "") for block in cited),
        [(use["name"], use["input"]) for use in uses if use.get("type") != "server_tool_use"],
        {"max_tokens": "cut off"}.get(response["stopReason"], "stop"),
        response,
    )


SERVICES = {
    "anthropic": ("anthropic", "anthropic", read_anthropic),
    "google": ("gemini", "google", read_google),
    "bedrock": ("bedrock", "aws", read_bedrock),
}
"""For each kind of model: its file, its name in genai-prices, and its reader."""


def reference_cost(seller: str, reading: Reading) -> tuple[float | None, bool]:
    """The cost, and whether some of it is for what swarmlang never asks for."""
    counts = reading.billed.get("usage") or reading.billed["usageMetadata"]
    tier = "flex" if "FLEX" in json.dumps(counts).upper() else None
    try:
        billed = reading.billed | {"modelVersion": reading.model}
        extracted = genai_prices.extract_usage(billed, provider_id=seller)
        context = {"service_tier": tier} if tier else None
        price = genai_prices.calc_price(
            extracted.usage, reading.model, provider_id=seller, price_context=context
        )
    except (LookupError, ValueError):  # no price, or no counts
        return None, False
    used = str([name for name, count in vars(extracted.usage).items() if count])
    return float(price.total_price), any(word in used for word in NEVER_ASKED)


async def check(kind: str, exchange: Json, url: str, models: dict[str, Provider]) -> list[str]:
    """What was right, and in capitals what was not."""
    _, seller, read = SERVICES[kind]
    expected = read(exchange["response"]) if exchange["status"] == 200 else None
    name = expected.model if expected else BEDROCK_MODEL
    if name not in models:
        spec = MODELS[kind](name=name, base_url=url, api_key_env="REPLAY_KEY")
        models[name] = make_provider(spec, Path(), Progress())
        await models[name].prepare()
    pieces, streams = list[str](), isinstance(exchange["response"], str)
    request = Request((Message("user", "Go."),), TEXT, None, 1024, Draw(0, "row", "node"))
    try:
        reply = await models[name].complete(
            request._replace(on_text=pieces.append if streams else None)
        )
    except SwarmError as error:
        said = None if expected else exchange["response"].get("error", exchange["response"])
        return ["error" if said and said["message"] in error.message else f"FAILED: {error}"]
    if expected is None:
        return ["MISSED AN ERROR"]
    functions = [call["function"] for call in reply.tool_calls]
    calls = [(function["name"], json.loads(function["arguments"])) for function in functions]
    right = {
        "text": reply.text == expected.text and reply.finish == expected.finish,
        "tool calls": calls == expected.calls,
    }
    if streams:
        right["streamed text"] = "".join(pieces) == expected.text
    usd, has_other_rates = reference_cost(seller, expected)
    if usd is None or reply.usd is None:
        right["cost unknown to both"] = usd == reply.usd
    elif has_other_rates and not math.isclose(reply.usd, usd):
        right["cost not compared"] = True
    else:
        right["cost"] = math.isclose(reply.usd, usd)
    return [what if is_right else f"WRONG {what}" for what, is_right in right.items()]


async def replay(folder: Path) -> bool:
    playing: Json = {}

    async def play(request: web.Request) -> web.Response:
        body = playing["response"]
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        return web.Response(status=playing["status"], body=data, headers=playing["headers"])

    runner = web.ServerRunner(web.Server(play))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url, is_right = f"http://127.0.0.1:{runner.addresses[0][1]}", True
    for kind, (file, *_) in SERVICES.items():
        counts, models = Counter[str](), dict[str, Provider]()
        with gzip.open(folder / f"{file}.jsonl.gz") as lines:
            for number, line in enumerate(lines, 1):
                playing |= json.loads(line)
                found = await check(kind, playing, url, models)
                counts.update(["exchanges", *found])
                if wrong := [what for what in found if what[0].isupper()]:
                    is_right = False
                    print(f"{file} line {number}: {', '.join(wrong)}")
        for model in models.values():
            await model.close()
        print(f"{kind}: " + ", ".join(f"{what} {count}" for what, count in counts.items()))
    await runner.cleanup()
    return is_right


if __name__ == "__main__":
    os.environ |= {"REPLAY_KEY": "made-up", "AWS_EC2_METADATA_DISABLED": "true"}
    warnings.filterwarnings("ignore", "Model .* is deprecated")  # some recordings are of such
    sys.exit(not asyncio.run(replay(Path(sys.argv[1]))))
