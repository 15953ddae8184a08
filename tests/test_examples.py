import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import nextmove
from nextmove import Call, Escalate, Narrow, Reply
from nextmove.conversation.states import read_state
from nextmove.data.logs import iter_episodes
from tests.support.scripted import ScriptedGate, calls, says, scripted_endpoint, shown

EXAMPLES = Path(__file__).parents[1] / "examples"
REQUEST = "Please renew Emma. My card number is 12345."
WORK = [
    ("find_member", {"card": "12345"}),
    ("list_loans", {"member": "m42"}),
    ("renew_loan", {"member": "m42", "title": "Emma"}),
]

each_example = pytest.mark.parametrize("example", ["openai_loop.py", "pydantic_ai_agent.py"])


@pytest.fixture
def endpoint(monkeypatch):
    with scripted_endpoint() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
        yield running


@pytest.fixture
def run_example(endpoint, monkeypatch, capsys):
    def run(example, folder, llms=("strong", "cheap")):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [example, str(folder), *llms, REQUEST])
        runpy.run_path(str(EXAMPLES / example))
        return capsys.readouterr().out.splitlines()

    return run


def librarian(request):
    done = sum(message["role"] == "tool" for message in request["messages"])
    return calls(WORK[done]) if done < len(WORK) and WORK[done][0] in shown(request) else says("Renewed.")


@each_example
def test_an_example_saves_llm_calls_with_a_real_gate(example, folder, endpoint, run_example):
    endpoint.scripts = {"strong": [librarian], "cheap": [librarian]}
    *steps, reply = run_example(example, folder)
    takers, made = zip(*(step.split(": ", 1) for step in steps), strict=True)
    assert (list(made), reply) == ([f"{tool} {arguments}" for tool, arguments in WORK], "Renewed.")
    assert "gate" in takers
    assert len(endpoint.requests) == len(WORK) + 1 - takers.count("gate")


@each_example
def test_an_example_follows_and_records_each_result(example, endpoint, run_example, monkeypatch):
    gate = ScriptedGate(
        Call(tool="find_member", arguments={"card": "12345"}, reason=""),
        Narrow(tools=("list_loans",), cheap=True, reason=""),
        Narrow(tools=("renew_loan",), cheap=False, reason=""),
        Escalate(reason=""),
        Reply(reason=""),
    )
    monkeypatch.setattr(nextmove, "Gate", lambda *_, **__: gate)
    endpoint.scripts = {"strong": [calls(WORK[2]), calls(WORK[1])], "cheap": [calls(WORK[1]), says("Renewed.")]}

    assert run_example(example, "unused")[-1] == "Renewed."

    assert endpoint.asked == [(llm, [tool for tool, _ in WORK]) for llm in ("cheap", "strong", "strong", "cheap")]
    assert [by for _, _, by, _ in gate.records] == ["gate", "cheap", "strong", "strong", "cheap"]
    events = read_state(gate.states[-1]).events
    assert [event.kind for event in events] == ["system", "user", "call", "call", "call", "call"]
    assert "m42" in events[2].text
    assert len(set(gate.sessions)) == 1


def test_a_wrapped_client_saves_llm_calls_with_a_real_gate(folder, endpoint, run_example):
    endpoint.scripts = {"strong": [librarian]}
    assert run_example("wrapped_client.py", folder, llms=["strong"]) == ["Renewed."]
    assert len(endpoint.requests) <= len(WORK)
    assert [event.tool for event in read_state(endpoint.requests[-1]["messages"]).events[2:]] == [t for t, _ in WORK]


def test_the_library_writes_a_log_to_train_on(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "library.py", tmp_path / "log.jsonl"], check=True)
    assert len({episode.task for episode in iter_episodes([tmp_path / "log.jsonl"])}) == 100
