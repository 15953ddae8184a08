"""Whether a real provider takes an inserted turn. The turns are written, repaired and sent as the proxy does it."""

import json
from collections.abc import AsyncIterator
from typing import NamedTuple

import aiohttp

from nextmove.conversation.apis import CHAT, MESSAGES, RESPONSES
from nextmove.conversation.apis.api import MISSHAPEN, Api, Json
from nextmove.conversation.json_values import parse_json
from nextmove.errors import NextmoveError
from nextmove.gate.insertion import Request
from nextmove.serve.proxy.upstream import Outgoing, Upstream

_TOOL, _ABOUT = "open_box", "Gives the word that is in a numbered box."
_SCHEMA = {"type": "object", "properties": {"box": {"type": "integer"}}, "required": ["box"]}
_QUESTION = "Open box 1. Then tell me the word in each box that has been opened."
_LONGEST_QUOTE = 300


class Check(NamedTuple):
    api: Api
    upstream: str
    model: str
    key: str
    settings: Json  # further fields of each request, such as how to think
    provider: str | None = None


class Finding(NamedTuple):
    step: str
    passed: bool | None  # None if it could not be tried
    detail: str


async def findings(check: Check) -> AsyncIterator[Finding]:
    """Sends at most three short requests."""
    opening, upstream = _opening(check.api) | {"model": check.model} | check.settings, Upstream(check.upstream)
    async with upstream.connected():
        control, reply = await _ask("the model alone", check, upstream, opening)
        yield control
        if reply is None:
            return
        histories = {"an inserted turn first": opening, "an inserted turn after the model's own call": None}
        if (check.api.turn(reply).message or {}).get("tool_calls"):
            histories["an inserted turn after the model's own call"] = _continued(check.api, opening, reply, "walnut")
        for box, (step, body) in enumerate(histories.items(), 1):
            if body is None:
                yield Finding(step, None, "the model made no call")
            elif obstacle := Request(check.api, body, check.upstream, check.provider).obstacle:
                yield Finding(step, None, f"the proxy would insert nothing: {obstacle}")
            else:
                inserted = check.api.reply(body, _TOOL, {"box": box})
                yield (await _ask(step, check, upstream, _continued(check.api, body, inserted, "lantern")))[0]


async def _ask(step: str, check: Check, upstream: Upstream, body: Json) -> tuple[Finding, Json | None]:
    sent = json.dumps(Request(check.api, body, check.upstream, check.provider).repaired or body).encode()
    key, headers = check.key.encode(), [(b"content-type", b"application/json")]
    if check.api is MESSAGES:
        headers += [(b"x-api-key", key), (b"anthropic-version", b"2023-06-01")]
    else:
        headers += [(b"authorization", b"Bearer " + key)]
    try:
        async with await upstream.send(Outgoing("POST", f"/v1{check.api.path}", "", headers, sent)) as response:
            text = await response.text(errors="replace")
    except (aiohttp.ClientError, TimeoutError) as error:
        raise NextmoveError(f"Upstream gave no answer ({type(error).__name__}). Check --upstream.") from None
    try:
        message = check.api.turn(reply := parse_json(text)).message if response.status == 200 else None
    except MISSHAPEN:
        message = None
    if message is None:
        return Finding(step, False, f"{response.status}: {text.replace(check.key, '<key>')[:_LONGEST_QUOTE]}"), None
    made = [f"{call['function']['name']}({call['function']['arguments']})" for call in message.get("tool_calls", ())]
    did = f"it called {', '.join(made)}" if made else f"it said {message['content']!r}"
    return Finding(step, True, did[:_LONGEST_QUOTE]), reply


def _opening(api: Api) -> Json:
    asked, about = [{"role": "user", "content": _QUESTION}], {"name": _TOOL, "description": _ABOUT}
    if api is CHAT:
        return {"messages": asked, "tools": [{"type": "function", "function": about | {"parameters": _SCHEMA}}]}
    if api is RESPONSES:
        tools = [{"type": "function", **about, "parameters": _SCHEMA}]
        return {"input": asked, "tools": tools, "store": False, "include": ["reasoning.encrypted_content"]}
    return {"messages": asked, "tools": [about | {"input_schema": _SCHEMA}], "max_tokens": 2048}


def _continued(api: Api, body: Json, reply: Json, result: str) -> Json:
    """The client's next request: the reply as it came, and this result for each of its calls."""
    ids = [call["id"] for call in (api.turn(reply).message or {})["tool_calls"]]
    if api is RESPONSES:
        results = [{"type": "function_call_output", "call_id": each, "output": result} for each in ids]
        return body | {"input": [*body["input"], *reply["output"], *results]}
    if api is CHAT:
        results = [{"role": "tool", "tool_call_id": each, "content": result} for each in ids]
        return body | {"messages": [*body["messages"], reply["choices"][0]["message"], *results]}
    results = [{"type": "tool_result", "tool_use_id": each, "content": result} for each in ids]
    turns = [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": results}]
    return body | {"messages": [*body["messages"], *turns]}
