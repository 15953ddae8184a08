"""`wrap` around the real clients, against a mock that refuses what providers do."""

import asyncio
import inspect
import json

import anthropic
import openai
import pytest

from nextmove import NextmoveError, wrap
from nextmove.conversation.events import REPLY
from tests.support.forecasts import PROMISED, told_gate
from tests.support.logged import actions, read
from tests.support.upstream import calls, mock_upstream, says

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
NAMES = ["find", "get", "put"]
TOOLS = [{"name": name, "inputSchema": SCHEMA, "annotations": {"readOnlyHint": name != "put"}} for name in NAMES]
ONE = {"id": "W1"}


def agent(history):
    done = sum(message["role"] == "tool" for message in history)
    return calls(NAMES[done], **ONE) if done < len(NAMES) else says("Done.")


def gate(sure_of="get", **options):
    def script(events):
        return (sure_of, ONE) if len(events) == 1 + NAMES.index(sure_of) else {REPLY: 0.5, "find": 0.5}

    return told_gate(script, TOOLS, **options)


@pytest.fixture(scope="module")
def running():
    with mock_upstream(agent) as upstream:
        yield upstream


@pytest.fixture
def upstream(running):
    running.reset()
    return running


async def whole(method, stream, last, **request):
    """The reply, from a client of either kind, through its own accumulator if it is streamed."""

    async def settled(value):
        return await value if inspect.isawaitable(value) else value

    if not stream:
        return await settled(method.create(**request))
    if hasattr(manager := method.stream(**request), "__aenter__"):
        async with manager as events:
            return await getattr(events, last)()
    with manager as events:
        return getattr(events, last)()


async def chat(client, stream, history, model="gpt"):
    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA, "strict": True}} for name in NAMES]
    request = {"model": model, "messages": history, "tools": tools}
    message = (await whole(client.chat.completions, stream, "get_final_completion", **request)).choices[0].message
    history += [message, *({"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in message.tool_calls or ())]
    return [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or ()]


async def responses(client, stream, history):
    tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in NAMES]
    request = {"model": "gpt", "input": history, "tools": tools, "store": False}
    reply = await whole(client.responses, stream, "get_final_response", **request)
    made = [item for item in reply.output if item.type == "function_call"]
    history += [*reply.output, *({"type": "function_call_output", "call_id": c.call_id, "output": "ok"} for c in made)]
    return [(call.name, json.loads(call.arguments)) for call in made]


async def messages(client, stream, history):
    tools = [{"name": name, "input_schema": SCHEMA} for name in NAMES]
    request = {"model": "claude", "max_tokens": 100, "messages": history, "tools": tools}
    reply = await whole(client.messages, stream, "get_final_message", **request)
    made = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "ok"} for call in made]
    history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    return [(call.name, call.input) for call in made]


def converse(step, client, stream=False, **options):
    async def loop():
        history, made = [{"role": "user", "content": "Change W1."}], []
        while turn := await step(client, stream, history, **options):
            made += turn
        if inspect.isawaitable(closing := client.close()):
            await closing
        return made

    assert asyncio.run(loop()) == [(name, ONE) for name in NAMES]


def client_for(step, upstream, is_async=False):
    if step is messages:
        return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=upstream.url, api_key="key")
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{upstream.url}/v1", api_key="key")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("step", [chat, responses, messages])
def test_a_turn_is_inserted_and_only_the_llms_are_learned(upstream, tmp_path, step, is_async, stream):
    converse(step, wrap(client_for(step, upstream, is_async), gate(log=tmp_path / "log")), stream)
    assert (len(upstream.requests), upstream.refusals) == (3, [])
    assert actions(*read(tmp_path / "log")) == ["find", "put", REPLY]


@pytest.mark.parametrize("model", ["gemini-3", "deepseek-v4", "mistral-large"])
def test_an_inserted_turn_is_repaired_for_its_provider(upstream, model):
    converse(chat, wrap(client_for(chat, upstream), gate()), model=model)
    assert (len(upstream.requests), upstream.refusals) == (3, [])


def test_a_chain_can_go_on_from_an_inserted_response(upstream):
    tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in NAMES]
    found = {"type": "function_call", "call_id": "call_1", "name": "find", "arguments": json.dumps(ONE)}
    result = {"type": "function_call_output", "call_id": "call_1", "output": "ok"}
    history = [{"role": "user", "content": "Change W1."}, found, result]
    with wrap(client_for(responses, upstream), gate()) as client:
        inserted = client.responses.create(model="gpt", input=history, tools=tools)
        results = [result | {"call_id": inserted.output[0].call_id}]
        reply = client.responses.create(model="gpt", input=results, tools=tools, previous_response_id=inserted.id)
    assert (inserted.output[0].name, reply.output[-1].name, len(upstream.requests)) == ("get", "put", 1)


def test_in_shadow_mode_every_request_goes_on_unchanged_and_is_audited(upstream):
    converse(messages, wrap(client_for(messages, upstream), shadow := gate(shadow=True)), stream=True)
    converse(messages, client_for(messages, upstream), stream=True)
    assert len(upstream.requests) == 8 and upstream.requests[0] == upstream.requests[4]
    assert (shadow.live_risk.calls, shadow.live_risk.wrong) == (1, 0)


@pytest.mark.parametrize("allowed", [False, True])
def test_a_write_needs_a_threshold_and_leave(upstream, allowed):
    writing = gate("put", gate=PROMISED | {"thresholds": {"write": 0.9}})
    converse(chat, wrap(client_for(chat, upstream), writing, allow_writes=allowed))
    assert len(upstream.requests) == 4 - allowed


def test_a_tool_is_called_in_the_requests_own_spelling(upstream, tmp_path):
    def script(events):
        return ("mcp__shop__get", ONE) if events[-1].tool == "mcp__shop__find" else {REPLY: 0.5}

    prefixed = told_gate(script, [it | {"name": f"mcp__shop__{it['name']}"} for it in TOOLS], log=tmp_path / "log")
    converse(chat, wrap(client_for(chat, upstream), prefixed))
    assert len(upstream.requests) == 3
    assert actions(*read(tmp_path / "log")) == ["mcp__shop__find", "mcp__shop__put", REPLY]


def test_a_gate_that_fails_and_any_other_route_leave_the_client_as_it_was(upstream):
    client = wrap(client_for(chat, upstream), told_gate(lambda _: 1 / 0, TOOLS))
    with pytest.raises(openai.NotFoundError):
        client.models.list()
    converse(chat, client)
    assert len(upstream.requests) == 5


def test_only_a_client_and_a_gate_are_wrapped(upstream):
    with pytest.raises(NextmoveError, match="The client is a str"):
        wrap("client", gate())
    with pytest.raises(NextmoveError, match="The gate is a str"):
        wrap(client_for(chat, upstream), "MODEL")
