"""The loop against providers: their caches, their fields and their refusals."""

import json
from itertools import pairwise

import pytest
from aiohttp import web

from nextmove import Agent, Call, Completion, Escalate, Narrow, OpenAILLM, Reply, RunError, Usage
from nextmove.conversation.events import REPLY
from tests.support import upstream as mock
from tests.support.forecasts import told_gate
from tests.support.logged import actions, read
from tests.support.scripted import CATALOG, NAMES, ScriptedGate, calls, says, shown
from tests.support.upstream_apis import CACHED, OUTPUT, PROMPT

REQUEST = [{"role": "user", "content": "Please renew Emma. My card number is 12345."}]
FIND, LOANS = ("find_member", {"card": "12345"}), ("list_loans", {"member": "m7"})
WORK = [FIND, LOANS, ("search_catalog", {"title": "Emma"}), ("renew_loan", {"member": "m7", "title": "Emma"})]
ESCALATE, NARROW = Escalate(reason=""), Narrow(tools=("list_loans",), cheap=True, reason="")


def librarian(history):
    done = sum(message["role"] == "tool" for message in history)
    return mock.calls(WORK[done][0], **WORK[done][1]) if done < len(WORK) else says("Renewed.")


@pytest.fixture
def upstream():
    with mock.mock_upstream(librarian) as running:
        running.llm = lambda model, **options: OpenAILLM(model, base_url=f"{running.url}/v1", **options)
        yield running


def mixed():
    """The gate, the cheap LLM and the strong one all write in one history."""
    return ScriptedGate(ESCALATE, NARROW, Call(tool=WORK[2][0], arguments=WORK[2][1], reason=""), ESCALATE, ESCALATE)


def cut(message):
    return json.dumps({"choices": [{"message": message, "finish_reason": "length"}]}).encode()


def test_by_default_no_request_edits_the_tools_or_their_choice(endpoint, desk):
    strong, cheap = endpoint.llm("strong", calls(FIND)), endpoint.llm("cheap", calls(LOANS), says("Done."))
    gate = ScriptedGate(Narrow(tools=("list_loans",), cheap=False, reason=""), NARROW, Reply(reason=""))
    run = Agent(gate, desk.functions, strong, cheap).run(REQUEST)
    assert endpoint.asked == [("strong", NAMES), ("cheap", NAMES), ("cheap", NAMES)]
    assert not any("tool_choice" in request for request in endpoint.requests)
    # The strong LLM was not told of the shortlist, so its step is whole, and is not asked for twice.
    assert (desk.made, run.reply) == ([FIND, LOANS], "Done.")
    assert [whole for *_, whole in gate.records] == [True, False, False]


def test_a_cheap_llm_that_sees_every_tool_still_keeps_to_the_gates(endpoint, desk):
    strong, cheap = endpoint.llm("strong", says("Which?")), endpoint.llm("cheap", calls(WORK[3]))
    run = Agent(ScriptedGate(Reply(reason="")), desk.functions, strong, cheap).run(REQUEST)
    assert (desk.made, run.steps[0].overruled) == ([], "renew_loan was not offered")


def test_openai_is_told_through_tool_choice(endpoint, desk):
    llm = endpoint.llm("gpt", calls(FIND), calls(LOANS), says("Done."), tool_choice=True)
    Agent(ScriptedGate(ESCALATE, NARROW, Reply(reason="")), desk.functions, llm).run(REQUEST)
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "list_loans"}}]}
    choices = [request.get("tool_choice") for request in endpoint.requests]
    assert choices == [None, {"type": "allowed_tools", "allowed_tools": allowed}, "none"]
    assert endpoint.asked == [("gpt", NAMES)] * 3
    hosts = ["api.openai.com", "eu.api.openai.com", "api.anthropic.com", "openrouter.ai"]
    assert [OpenAILLM("m", base_url=f"https://{host}/v1").tool_choice for host in hosts] == [True, True, False, False]


@pytest.mark.parametrize(
    ("strong", "cheap"),
    [("gemini-3", "deepseek-v4"), ("deepseek-v4", "gemini-3"), ("mistral-large", "kimi-k3"), ("plain", "gemini-3")],
)
def test_each_provider_gets_the_history_that_it_takes_and_the_same_one_each_time(upstream, desk, strong, cheap):
    run = Agent(mixed(), desk.functions, upstream.llm(strong), upstream.llm(cheap)).run(REQUEST)
    assert (run.reply, upstream.refusals) == ("Renewed.", [])
    assert [step.by for step in run.steps] == ["strong", "cheap", "gate", "strong", "strong"]
    sent = [request.body["messages"] for request in upstream.requests if request.body["model"] == strong]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(sent))
    assert sent[-1][1] == run.messages[1]  # its own reasoning goes back to it


def test_a_model_that_refuses_chat_is_asked_through_responses(upstream, desk):
    async def refuse(_):
        return web.json_response({"error": {"message": "Please use /v1/responses instead."}}, status=400)

    upstream.script.append(refuse)
    strong = upstream.llm("new", options={"reasoning_effort": "low", "max_tokens": 500})
    run = Agent(mixed(), desk.functions, strong, upstream.llm("plain")).run(REQUEST)
    assert (run.reply, desk.made, upstream.refusals) == ("Renewed.", WORK, [])
    routes = [request.target.rpartition("/")[2] for request in upstream.requests]
    assert routes == ["completions", "responses", "completions", "responses", "responses"]
    last = upstream.requests[-1].body
    assert (last["store"], last["reasoning"], last["max_output_tokens"]) == (False, {"effort": "low"}, 500)
    assert [item.get("type") for item in last["input"]].count("reasoning") == 2
    assert upstream.requests[2].body["messages"][1].keys() == {"role", "content", "tool_calls"}


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_the_cost_counts_cached_tokens_at_the_listed_prices(upstream, desk, api):
    run = Agent(ScriptedGate(), desk.functions, upstream.llm("gpt-4o", api=api)).run(REQUEST)
    assert (run.input_tokens, run.cached_tokens) == (5 * PROMPT, 5 * CACHED)
    assert run.cost == pytest.approx(5 * ((PROMPT - CACHED) * 2.5 + CACHED * 1.25 + OUTPUT * 10) / 1e6)


def test_a_real_gate_reads_and_logs_a_history_with_responses_items(upstream, desk, tmp_path):
    gate = told_gate(lambda events: LOANS if len(events) == 2 else {REPLY: 0.5}, CATALOG, log=tmp_path / "log")
    llm = upstream.llm("new", api="responses", options={"reasoning_effort": "low"})
    run = Agent(gate, desk.functions, llm).run(REQUEST)
    assert [step.by for step in run.steps] == ["strong", "gate", "strong", "strong", "strong"]
    assert actions(*read(tmp_path / "log")) == ["find_member", "search_catalog", "renew_loan", REPLY]


def test_a_completion_still_unpacks_into_three():
    completion = Completion(says("Hi."), usage=Usage(plain=2, read=5, output=3), cut=True)
    assert [*completion] == [says("Hi."), 7, 3] and completion.cut


def test_a_cut_answer_is_paid_for_and_never_acted_on(endpoint, desk):
    strong, cheap = endpoint.llm("strong", cut(calls(FIND))), endpoint.llm("cheap", cut(calls(LOANS)))
    with pytest.raises(RunError, match="cut short") as caught:
        Agent(ScriptedGate(NARROW), desk.functions, strong, cheap).run(REQUEST)
    run = caught.value.run
    assert (desk.made, run.messages, run.cheap_calls, run.strong_calls) == ([], REQUEST, 1, 1)


@pytest.mark.parametrize("reason", ["eos", "end_turn", "stop_sequence", ""])
def test_a_servers_own_name_for_an_ordinary_end_is_no_cut(endpoint, desk, reason):
    reply = json.dumps({"choices": [{"message": says("Done."), "finish_reason": reason}]}).encode()
    assert Agent(ScriptedGate(ESCALATE), desk.functions, endpoint.llm("strong", reply)).run(REQUEST).reply == "Done."


def test_a_name_with_a_dot_reaches_no_provider(endpoint):
    def answer(request):
        return says("Done.") if len(request["messages"]) > 1 else calls((shown(request)[0], {}))

    gate = told_gate(lambda _: {REPLY: 0.0}, [{"name": "shop.get"}, {"name": "shop_get"}], gate={})
    functions = {"shop.get": lambda: "with a dot", "shop_get": lambda: "without"}
    run = Agent(gate, functions, endpoint.llm("strong", answer)).run(REQUEST)
    assert run.messages[1]["tool_calls"][0]["function"]["name"] == "shop.get"
    assert run.messages[2]["content"] == "with a dot"
    assert "shop.get" not in json.dumps(endpoint.requests)
