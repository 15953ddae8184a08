import copy
import json
import pickle
import subprocess
import sys

import pytest

from nextmove import Agent, Call, Completion, Escalate, Gate, Narrow, NextmoveError, OpenAILLM, Reply, RunError
from tests.support.scripted import CATALOG, NAMES, Desk, ScriptedGate, calls, says

REQUEST = [{"role": "user", "content": "Please renew Emma. My card number is 12345."}]
FIND = ("find_member", {"card": "12345"})
LOANS = ("list_loans", {"member": "m7"})
RENEW = ("renew_loan", {"member": "m7", "title": "Emma"})
RULES = [{"tool": "renew_loan", "lookup": "find_member", "argument": "member"}]
REPLY, ESCALATE = Reply(reason=""), Escalate(reason="")


def call(pair):
    return Call(tool=pair[0], arguments=pair[1], reason="")


def narrow(*tools, cheap=True):
    return Narrow(tools=tools, cheap=cheap, reason="")


def results(run):
    return [message["content"] for message in run.messages if message["role"] == "tool"]


@pytest.fixture
def agent(endpoint, desk):
    def build(gate, strong=(), cheap=(), **settings):
        cheap = None if cheap is None else endpoint.llm("cheap", *cheap, input_price=1, output_price=2)
        strong = endpoint.llm("strong", *strong, input_price=10, output_price=50)
        return Agent(gate, desk.functions, strong, cheap, **{"cut_tools": True} | settings)

    return build


def test_each_result_goes_to_its_taker_and_is_counted(agent, endpoint, desk):
    search = ("search_catalog", {"title": "Emma"})
    script = [call(FIND), narrow("list_loans"), ESCALATE, narrow("renew_loan", "place_hold", cheap=False), REPLY]
    gate, request = ScriptedGate(*script), copy.deepcopy(REQUEST)

    run = agent(gate, [calls(search), calls(RENEW)], [calls(LOANS), says("Renewed.")]).run(request)

    assert request == REQUEST == run.messages[:1]
    assert desk.made == [FIND, LOANS, search, RENEW]
    assert endpoint.asked == [
        ("cheap", ["list_loans"]),
        ("strong", NAMES),
        ("strong", ["renew_loan", "place_hold"]),
        ("cheap", []),
    ]
    takers, taken = ["gate", "cheap", "strong", "strong", "cheap"], run.messages[1::2]
    assert [(step.result, step.message, step.by) for step in run.steps] == [*zip(script, taken, takers, strict=True)]
    assert gate.records == [(step.result, step.message, step.by, False) for step in run.steps]
    assert gate.states == [{"messages": run.messages[:end]} for end in (1, 3, 5, 7, 9)]
    assert (run.reply, run.strong_calls, run.cheap_calls) == ("Renewed.", 2, 2)
    assert (run.input_tokens, run.output_tokens) == (400, 40)
    assert (run.gmr, run.cost) == pytest.approx((0.6, 2 * 0.0015 + 2 * 0.00012))


def test_without_a_cheap_llm_the_strong_one_does_all(agent, endpoint):
    run = agent(ScriptedGate(narrow("find_member"), REPLY), [calls(FIND), says("Hello.")], None).run(REQUEST)
    assert endpoint.asked == [("strong", ["find_member"]), ("strong", [])]
    assert (run.reply, run.gmr) == ("Hello.", 0)


def test_a_narrowed_llm_may_reply(agent):
    run = agent(ScriptedGate(narrow("find_member")), cheap=[says("Which card?")]).run(REQUEST)
    assert (run.reply, run.strong_calls) == ("Which card?", 0)


@pytest.mark.parametrize(
    ("draft", "why"),
    [
        (calls(RENEW), "renew_loan was not offered"),
        (calls(FIND, ("invented", {})), "invented was not offered"),
        (calls(("find_member", '{"card": "1')), "schema"),
        (calls(("find_member", "[1]")), "schema"),
        (calls(("find_member", {"card": 12345})), "schema"),
        (calls(FIND, FIND), "already called"),
        (says(" "), "empty"),
    ],
)
def test_a_bad_draft_is_dropped_for_the_strong_llm(agent, endpoint, desk, draft, why):
    gate = ScriptedGate(result := narrow("find_member"))
    run = agent(gate, [says("Which card?")], [draft]).run(REQUEST)
    assert desk.made == []
    assert endpoint.asked == [("cheap", ["find_member"]), ("strong", NAMES)]
    assert run.messages == [*REQUEST, says("Which card?")]
    assert gate.records == [(result, says("Which card?"), "strong", True)]
    assert why in run.steps[0].overruled
    assert (run.cheap_calls, run.strong_calls) == (1, 1)


@pytest.mark.parametrize(
    ("top", "shares", "draft", "taken_by"),
    [
        ("renew_loan", {"renew_loan": 0.6}, calls(RENEW), "cheap"),
        ("renew_loan", {"renew_loan": 0.6}, calls(FIND), "cheap"),
        ("renew_loan", {"renew_loan": 0.6, "respond_to_user": 0.3}, says("Which card?"), "cheap"),
        ("renew_loan", {"renew_loan": 0.6, "respond_to_user": 0.1}, says("Which card?"), "strong"),
        (None, {"respond_to_user": 0.6}, says("Which card?"), "cheap"),
        (None, {"respond_to_user": 0.6, "renew_loan": 0.1}, calls(FIND, RENEW), "strong"),
    ],
    ids=["the same write", "a read", "a plausible reply", "an early reply", "the same reply", "an unlikely write"],
)
def test_a_second_opinion_stands_unless_it_writes_or_replies_against_the_model(
    agent, endpoint, top, shares, draft, taken_by
):
    opinion = {"reason": "", "confidence": 0.6, "probabilities": shares}
    result = Narrow(tools=(top,), cheap=True, **opinion) if top else Reply(**opinion)
    run = agent(ScriptedGate(result), [says("Done.")], [draft], second_opinion=True).run(REQUEST)
    assert (endpoint.asked[0], run.steps[0].by) == (("cheap", NAMES), taken_by)


@pytest.mark.parametrize(("risk", "taken_by"), [(None, "cheap"), (0.1, "strong")])
def test_under_a_stated_risk_a_second_opinion_makes_no_write(agent, risk, taken_by):
    gate = ScriptedGate(Reply(reason="", probabilities={"respond_to_user": 0.6, "renew_loan": 0.4}), risk=risk)
    assert agent(gate, [says("Done.")], [calls(RENEW)], second_opinion=True).run(REQUEST).steps[0].by == taken_by


@pytest.mark.parametrize(("risk", "confidence", "by"), [(None, 0.8, "cheap"), (None, 0.99, "gate"), (0.1, 0.8, "gate")])
def test_an_unsure_call_gets_a_second_opinion_unless_a_risk_covers_it(agent, desk, risk, confidence, by):
    gate = ScriptedGate(Call(tool=FIND[0], arguments=FIND[1], reason="", confidence=confidence), risk=risk)
    run = agent(gate, [says("Done.")], [calls(LOANS)], second_opinion=True).run(REQUEST)
    assert (run.steps[0].by, desk.made) == (by, [FIND if by == "gate" else LOANS])


def test_a_read_that_failed_is_tried_once_more_and_no_further(agent, desk):
    desk.functions["find_member"] = lambda card: {"error": "timed out"}
    run = agent(ScriptedGate(call(FIND), call(FIND), call(FIND)), [says("It is down.")]).run(REQUEST)
    assert [step.by for step in run.steps] == ["gate", "gate", "strong"]


def test_a_bad_call_of_the_strong_llm_is_answered_with_an_error(agent, desk):
    strong = [calls(("invented", {}), ("find_member", "{"), LOANS), says("Sorry.")]
    run = agent(ScriptedGate(), strong).run(REQUEST)
    assert desk.made == [LOANS]
    assert "no tool 'invented'" in results(run)[0]
    assert "not a JSON object" in results(run)[1]


def test_a_narrowed_llm_is_offered_the_missing_lookup(agent, endpoint, desk):
    gate = ScriptedGate(narrow("renew_loan"), narrow("renew_loan"), REPLY, rules=RULES)
    run = agent(gate, cheap=[calls(RENEW), calls(FIND), calls(RENEW), says("Renewed.")]).run(REQUEST)
    assert [tools for _, tools in endpoint.asked] == [["renew_loan"], ["find_member"], ["renew_loan"], []]
    assert desk.made == [FIND, RENEW]
    assert (len(run.steps), run.strong_calls) == (3, 0)


def test_the_strong_llm_is_told_of_the_missing_lookup_and_keeps_the_next_step(agent, endpoint, desk):
    gate = ScriptedGate(ESCALATE, REPLY, rules=RULES)
    run = agent(gate, [calls(RENEW), calls(FIND), calls(RENEW), says("Renewed.")]).run(REQUEST)
    assert "Call find_member first" in results(run)[0]
    assert desk.made == [FIND, RENEW]
    assert endpoint.asked == [("strong", NAMES)] * 4
    assert [whole for *_, whole in gate.records] == [False, True, False, False]


def test_a_lookup_does_not_vouch_for_a_call_of_its_own_turn(agent, desk):
    agent(ScriptedGate(rules=RULES), [calls(FIND, RENEW), says("Sorry.")]).run(REQUEST)
    assert desk.made == [FIND]


def test_parallel_calls_run_in_order_and_get_ids_if_they_lack_them(agent, desk):
    turn = calls(FIND, LOANS)
    for each in turn["tool_calls"]:
        del each["id"]
    run = agent(ScriptedGate(), [turn, says("Due on 3 May.")]).run(REQUEST)
    ids = [each["id"] for each in run.messages[1]["tool_calls"]]
    assert desk.made == [FIND, LOANS]
    assert [message["tool_call_id"] for message in run.messages[2:4]] == ids
    assert len(set(ids)) == 2
    assert json.loads(results(run)[1]) == [{"title": "Emma", "due": "3 May"}]


def test_an_exception_becomes_the_result_and_the_write_is_not_tried_again(agent, desk):
    def renew(**arguments):
        desk.made.append(arguments)
        raise TimeoutError("the database is slow")

    desk.functions["renew_loan"] = renew
    run = agent(ScriptedGate(call(RENEW), call(RENEW)), [says("Sorry.")]).run(REQUEST)
    assert results(run) == ["Error: TimeoutError: the database is slow"]
    assert len(desk.made) == 1


def test_a_result_that_is_not_json_is_no_error(agent, desk):
    desk.functions["renew_loan"] = lambda **_: {("m7", "Emma"): 3}
    assert results(agent(ScriptedGate(call(RENEW)), [says("Done.")]).run(REQUEST)) == ["{('m7', 'Emma'): 3}"]


@pytest.mark.parametrize(
    ("script", "runs_all"),
    [
        ([FIND, FIND], False),
        ([FIND, LOANS, FIND], False),
        ([RENEW, ("place_hold", RENEW[1]), RENEW], False),
        ([LOANS, RENEW, LOANS], True),
        ([FIND, ("find_member", {"card": "54321"})], True),
    ],
)
def test_the_gate_does_not_spin(agent, desk, script, runs_all):
    run = agent(ScriptedGate(*map(call, script)), [says("Done.")]).run(REQUEST)
    assert desk.made == (script if runs_all else script[:-1])
    assert (run.steps[-1].overruled is None) == runs_all


def test_the_user_may_ask_for_the_same_call_again(agent, desk):
    looping = agent(ScriptedGate(call(RENEW), ESCALATE, call(RENEW)), [says("Done."), says("Done again.")])
    looping.run([*looping.run(REQUEST).messages, {"role": "user", "content": "Once more."}])
    assert desk.made == [RENEW, RENEW]


def test_the_step_limit_leaves_no_call_unanswered(agent):
    run = agent(ScriptedGate(), [lambda _: calls(FIND)], max_steps=3).run(REQUEST)
    assert (len(run.steps), run.reply, run.messages[-1]["role"]) == (3, None, "tool")


@pytest.mark.parametrize("failure", [401, b"<html>", b"{}", b'{"choices": []}', b'{"choices": [{"message": null}]}'])
def test_a_failed_endpoint_loses_no_message_and_going_on_repeats_no_write(agent, desk, failure):
    failing = agent(ScriptedGate(call(RENEW), ESCALATE, call(RENEW)), [failure, says("Renewed.")])
    with pytest.raises(RunError, match=r"'strong' at http://127\.0\.0\.1") as caught:
        failing.run(REQUEST)
    run = pickle.loads(pickle.dumps(caught.value)).run
    assert results(run) == ['{"ok":true}']
    assert failing.run(run.messages).reply == "Renewed."
    assert desk.made == [RENEW]


def test_the_clients_own_retry_repeats_no_write(agent, endpoint, desk):
    run = agent(ScriptedGate(), [calls(RENEW), 500, says("Renewed.")]).run(REQUEST)
    assert (len(endpoint.requests), run.strong_calls, desk.made) == (3, 2, [RENEW])


def test_each_run_has_a_session_of_its_own_unless_one_is_given(agent):
    gate = ScriptedGate(call(FIND))
    talking = agent(gate, [lambda _: says("Hello.")])
    for session in (None, None, "chat"):
        talking.run(REQUEST, session=session)
    first, same, second, given = gate.sessions
    assert first == same != second
    assert given == "chat"


def test_any_object_with_complete_is_an_llm(desk):
    class Parrot:
        def complete(self, messages, tools):
            return Completion({"content": messages.pop()["content"]}, 7, 3)

    run = Agent(ScriptedGate(), desk.functions, Parrot()).run(REQUEST)
    assert run.messages == [*REQUEST, says(REQUEST[0]["content"])]
    assert (run.input_tokens, run.output_tokens, run.cost) == (7, 3, 0)


def test_a_refusal_is_a_reply(agent):
    assert agent(ScriptedGate(), [says(None) | {"refusal": "No."}]).run(REQUEST).reply == "No."


def test_the_client_sends_options_and_keeps_only_fields_with_content(endpoint):
    body = {"choices": [{"message": says("Hi.") | {"reasoning_content": "Greet.", "annotations": []}}]}
    llm = endpoint.llm("local", json.dumps(body).encode(), options={"temperature": 0, "top_k": 1})
    assert llm.complete(REQUEST, []) == (says("Hi.") | {"reasoning_content": "Greet."}, 0, 0)
    assert endpoint.requests == [{"model": "local", "messages": REQUEST, "temperature": 0, "top_k": 1}]


def test_openais_key_goes_to_no_endpoint_that_is_named_in_code(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-environment")
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    for llm in (endpoint.llm("m"), endpoint.llm("m", lambda _: says("Hi."), api_key="given"), OpenAILLM("m")):
        llm.complete(REQUEST, [])
    assert endpoint.keys == ["Bearer none", "Bearer given", "Bearer from-environment"]


def test_a_bad_llm_is_refused_at_the_start(endpoint, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(NextmoveError, match="no key"):
        OpenAILLM("m")
    with pytest.raises(NextmoveError, match="`input_price` is -1"):
        endpoint.llm("m", input_price=-1)


async def asynchronous():
    pass


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"functions": {"find_member": print}}, "no function for search_catalog, list_loans"),
        ({"functions": Desk().functions | {"find_membr": print}}, "'find_membr' is for no tool"),
        ({"functions": Desk().functions | {"find_member": asynchronous}}, "'find_member' is async"),
        ({"functions": [print]}, "not a mapping"),
        ({"strong": "gpt"}, "`strong` has no `complete`"),
        ({"cheap": "gpt"}, "`cheap` has no `complete`"),
        ({"max_steps": 0}, "`max_steps` is 0"),
        ({"max_steps": 2.5}, "`max_steps` is 2.5"),
        ({"second_opinion": 90}, "`second_opinion` is 90"),
        ({"second_opinion": True}, "Give one as `cheap`"),
    ],
)
def test_a_bad_agent_is_refused_at_the_start(endpoint, desk, change, problem):
    with pytest.raises(NextmoveError, match=problem):
        Agent(ScriptedGate(), **{"functions": desk.functions, "strong": endpoint.llm("strong")} | change)


@pytest.mark.parametrize(("messages", "problem"), [("Hi", "not a list"), ([], "no messages"), (["Hi"], "no `role`")])
def test_bad_messages_are_refused_at_the_start(agent, messages, problem):
    with pytest.raises(NextmoveError, match=problem):
        agent(ScriptedGate(call(FIND))).run(messages)


def test_importing_nextmove_loads_no_http_client():
    code = "import sys, nextmove; assert not {'openai', 'httpx'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_real_gate_makes_the_lookup_and_logs_who_took_each_step(folder, agent, desk, tmp_path):
    gate = Gate(folder, CATALOG, tau=0.5, rules=RULES, log=tmp_path / "decisions.jsonl")
    script = [lambda _: says("Renewed.") if RENEW in desk.made else calls(RENEW)]
    run = agent(gate, script, script).run([{"role": "system", "content": "You run a library's help desk."}, *REQUEST])
    assert (run.steps[0].by, desk.made[0]) == ("gate", FIND)
    assert (desk.made.count(RENEW), run.reply) == (1, "Renewed.")
    lines = map(json.loads, (tmp_path / "decisions.jsonl").read_text().splitlines())
    assert [line["by"] for line in lines if "by" in line] == [step.by for step in run.steps]
