"""Real clients, with only their base URL changed, against a real proxy with a trained model.

In each loop the LLM looks the member up, the proxy lists the loans, and the LLM answers from that list.
"""

import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from nextmove.serve.launch import running_proxy
from tests.conftest import lacking
from tests.support.help_desk import ANSWER, FUNCTIONS, POLICY, QUESTION, RESULTS, gated_copy, llm, tools_file
from tests.support.proxying import KEY
from tests.support.upstream import framed, mock_upstream, start_stream

pytestmark = pytest.mark.slow
streamed_and_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
JS = Path(__file__).parents[2] / "js"
ASKED = {"role": "user", "content": QUESTION}


def find_member(card: str) -> str:
    """Look up a library member by card number."""
    return RESULTS["find_member"]


def list_loans(member: str) -> str:
    """List the books that a member has borrowed, with due dates."""
    assert member == "m417"
    return RESULTS["list_loans"]


def search_catalog(title: str):
    """Find a book by title and see whether a copy is on the shelf."""


def borrow_book(member: str, title: str):
    """Lend an available book to a member."""


def place_hold(member: str, title: str):
    """Put a member in the queue for a book that is out."""


def renew_loan(member: str, title: str):
    """Extend the due date of a member's loan."""


TOOLS = [find_member, search_catalog, list_loans, borrow_book, place_hold, renew_loan]


def run_tool(name, arguments):
    return globals()[name](**(json.loads(arguments) if isinstance(arguments, str) else arguments))


@pytest.fixture(scope="module")
def running(folder, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("proxy")
    model, tools = gated_copy(folder, scratch / "model"), tools_file(scratch, "list_loans")
    with (
        mock_upstream(llm) as upstream,
        running_proxy(model, "--upstream", f"{upstream.url}/v1", "--tools", tools, "--timeout", 60) as proxy,
    ):
        yield proxy, upstream
    assert KEY not in "".join(proxy.log)


@pytest.fixture
def root(running):
    """The base URL for Anthropic's clients. Each loop must have cost two of the LLM's turns, and not three."""
    proxy, upstream = running
    upstream.reset()
    yield proxy.url
    assert not upstream.refusals
    assert upstream.requests and len(upstream.requests) % 2 == 0


@pytest.fixture
def to_openai(root):
    return {"base_url": f"{root}/v1", "api_key": KEY, "max_retries": 0}


@pytest.fixture
def to_anthropic(root):
    return {"base_url": root, "api_key": KEY, "max_retries": 0}


@streamed_and_not
@pytest.mark.parametrize("model", ["gpt-test", "gemini-3", "deepseek-v4", "mistral-large"])
def test_openai_chat(to_openai, model, stream):
    import openai

    completions, messages = openai.OpenAI(**to_openai).chat.completions, [{"role": "system", "content": POLICY}, ASKED]
    request = {"model": model, "messages": messages, "tools": [{"type": "function", "function": f} for f in FUNCTIONS]}
    while True:
        if stream:
            with completions.stream(**request) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = completions.create(**request).choices[0].message
        if not message.tool_calls:
            break
        (call,) = message.tool_calls
        result = run_tool(call.function.name, call.function.arguments)
        messages += [message.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": result}]
    assert message.content == ANSWER


@streamed_and_not
@pytest.mark.parametrize("store", [False, True])
def test_openai_responses(to_openai, store, stream):
    import openai

    responses, items = openai.OpenAI(**to_openai).responses, [ASKED]
    request = {"model": "gpt-test", "instructions": POLICY, "input": items, "reasoning": {"effort": "low"}}
    request |= {"tools": [{"type": "function"} | function for function in FUNCTIONS], "store": store}
    while True:
        if stream:
            with responses.stream(**request) as events:
                response = events.get_final_response()
        else:
            response = responses.create(**request)
        if (call := response.output[-1]).type != "function_call":
            break
        items += [item.to_dict(warnings=False) for item in response.output]
        result = run_tool(call.name, call.arguments)
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
    assert response.output_text == ANSWER


@streamed_and_not
@pytest.mark.parametrize("suffix", ["", "/v1"])
def test_anthropic(to_anthropic, suffix, stream):
    import anthropic

    to_anthropic["base_url"] += suffix
    client, messages = anthropic.Anthropic(**to_anthropic), [ASKED]
    tools = [{"name": f["name"], "description": f["description"], "input_schema": f["parameters"]} for f in FUNCTIONS]
    request = {"model": "claude-test", "max_tokens": 1024, "system": POLICY, "messages": messages, "tools": tools}
    while True:
        if stream:
            with client.messages.stream(**request, thinking={"type": "adaptive"}) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(**request, thinking={"type": "adaptive"})
        if (call := message.content[-1]).type != "tool_use":
            break
        result = {"type": "tool_result", "tool_use_id": call.id, "content": run_tool(call.name, call.input)}
        messages += [{"role": "assistant", "content": message.content}, {"role": "user", "content": [result]}]
    assert message.content[-1].text == ANSWER


@streamed_and_not
@pytest.mark.parametrize("api", ["OpenAIChatCompletionsModel", "OpenAIResponsesModel"])
def test_openai_agents(to_openai, api, stream):
    import agents
    import openai

    async def run():
        async with openai.AsyncOpenAI(**to_openai) as client:
            model, tools = (
                getattr(agents, api)("gpt-test", client),
                map(agents.function_tool, TOOLS),
            )
            agent = agents.Agent(name="desk", instructions=POLICY, model=model, tools=[*tools])
            if not stream:
                return await agents.Runner.run(agent, QUESTION)
            result = agents.Runner.run_streamed(agent, QUESTION)
            assert [event async for event in result.stream_events()]
            return result

    agents.set_tracing_disabled(True)
    assert asyncio.run(run()).final_output == ANSWER


@streamed_and_not
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_langchain(to_openai, to_anthropic, api, stream, monkeypatch):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    if api == "messages":
        model = ChatAnthropic(model="claude-test", streaming=stream, **to_anthropic)
    else:
        model = ChatOpenAI(model="gpt-test", use_responses_api=api == "responses", streaming=stream, **to_openai)
    agent = create_agent(model, TOOLS, system_prompt=POLICY)
    assert agent.invoke({"messages": [ASKED]})["messages"][-1].text == ANSWER


@streamed_and_not
@pytest.mark.parametrize("model", ["openai-chat:gpt-test", "openai-responses:gpt-test", "anthropic:claude-test"])
def test_pydantic_ai(root, model, stream, monkeypatch):
    from pydantic_ai import Agent

    for vendor, base_url in (("OPENAI", f"{root}/v1"), ("ANTHROPIC", root)):
        monkeypatch.setenv(f"{vendor}_BASE_URL", base_url)
        monkeypatch.setenv(f"{vendor}_API_KEY", KEY)

    async def run():
        async with Agent(model, instructions=POLICY, tools=TOOLS) as agent:
            if not stream:
                return (await agent.run(QUESTION)).output
            async with agent.run_stream(QUESTION) as result:
                return await result.get_output()

    assert asyncio.run(run()) == ANSWER


def test_vercel_ai(root):
    if not shutil.which("node") or not (JS / "node_modules" / "ai").is_dir():
        lacking("Node.js or the npm clients are not installed: run `npm ci` in tests/js")
    given = {"baseURL": f"{root}/v1", "apiKey": KEY, "system": POLICY, "prompt": QUESTION}
    command = ["node", JS / "tool_loop.mjs", json.dumps(given | {"functions": FUNCTIONS, "results": RESULTS})]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0, ran.stderr
    assert [*json.loads(ran.stdout).values()] == [ANSWER] * 8


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_the_sdks_raise_on_a_stream_that_upstream_broke_off(running, api):
    import anthropic
    import openai

    async def breaks(request):
        await (response := await start_stream(request)).write(framed({"type": "ping", "choices": []}))
        return response

    proxy, upstream = running
    upstream.script.append(breaks)
    client, request = openai.OpenAI(base_url=f"{proxy.url}/v1", api_key=KEY), {"model": "any", "stream": True}
    with pytest.raises((openai.APIError, anthropic.APIError), match="broke off"):
        if api == "chat":
            list(client.chat.completions.create(messages=[ASKED], **request))
        elif api == "responses":
            list(client.responses.create(input=QUESTION, **request))
        else:
            other = anthropic.Anthropic(base_url=proxy.url, api_key=KEY)
            list(other.messages.create(messages=[ASKED], max_tokens=99, **request))
