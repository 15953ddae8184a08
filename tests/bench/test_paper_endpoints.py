"""`bench paper` with real LLMs and another backend, all scripted on loopback."""

import json
import socket
import threading
from dataclasses import replace
from http.server import ThreadingHTTPServer
from itertools import count

import pytest

from nextmove import NextmoveError
from nextmove.bench.paper.lab import B0, Condition, Lab
from nextmove.bench.paper.plan import QUICK, Plan
from nextmove.bench.paper.run import run_paper
from nextmove.conversation.events import REPLY
from tests.gate.test_backends import Handler
from tests.support.scripted import INPUT_TOKENS, OUTPUT_TOKENS, calls, says, scripted_endpoint, shown

pytestmark = pytest.mark.slow

TASKS = 5


def always_replying(request):
    """A backend that gives replying 0.75."""

    def answer(question):
        names = question.get("criteria", ())
        rest = 0.25 / (len(names) - 1) if REPLY in names else 1 / max(len(names), 1)
        return {"noul": 0.9, "probabilities": {name: 0.75 if name == REPLY else rest for name in names}}

    return json.dumps({"answers": {name: answer(each) for name, each in request["questions"].items()}})


def looks_then_replies(request):
    return says("Done.") if request["messages"][-1]["role"] == "tool" else calls(("no_such_tool", {}))


@pytest.fixture
def backend():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.keys, server.answer = 200, [], always_replying
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def endpoint():
    with scripted_endpoint() as endpoint:
        endpoint.scripts = {"big": [looks_then_replies], "other": [looks_then_replies]}
        yield endpoint


@pytest.fixture
def plan(tmp_path, backend):
    sizes = QUICK._replace(development_tasks=TASKS, probes=2)
    return Plan(tmp_path, backend=f"http://127.0.0.1:{backend.server_port}", development=True, sizes=sizes)


def test_a_backend_is_measured_in_our_place(plan, backend, monkeypatch):
    monkeypatch.setenv("JEV_KEY", "secret")
    report = run_paper(replace(plan, backend=f"{plan.backend},key_env=JEV_KEY", only=[1, 2, 4]))
    rows = report["experiments"]["1"]["savings"]["rows"]
    plain = rows["R1, τ = 0.5, no second opinion"]
    assert plain["gmr"] == 1 and plain["success"] < report["headline"]["success"]
    assert rows["R1, τ = 0.7"] == rows["R1, τ = 0.5"] and rows["R1, τ = 0.8"] == rows["B0"]
    assert {*backend.keys} == {"Bearer secret"} and not (plan.out / "model").exists()
    assert "nextmove" not in json.dumps(report)


def test_a_backend_that_fails_midway_is_not_taken_to_escalate(plan, backend):
    asked = count()
    backend.answer = lambda request: always_replying(request) if next(asked) < 3 else "nonsense"
    with pytest.raises(NextmoveError, match="the backend failed"):
        run_paper(replace(plan, only=[1]))


def test_real_llms_replace_the_stand_ins(plan, endpoint):
    endpoint.scripts["small"] = [lambda _: says("Done.")]
    strong = [f"{endpoint.url},model=big,input_price=1,output_price=2", f"{endpoint.url},model=other"]
    report = run_paper(replace(plan, strong=strong, cheap=f"{endpoint.url},model=small", only=[1, 5]))
    base = report["experiments"]["1"]["savings"]["rows"]["B0"]
    assert base["strong_calls"] == 2 and base["cost"] == pytest.approx(2 * (INPUT_TOKENS + 2 * OUTPUT_TOKENS) / 1e6)
    assert {"big", "other"} <= report["experiments"]["5"]["strong_models"]["rows"].keys()
    assert not report["stand_ins"] and "stand-ins" not in (plan.out / "summary.md").read_text()


def test_a_real_cheap_llm_escalates_by_calling_a_tool_and_is_paid_for_it(plan, endpoint):
    def unsure_at_first(request):
        assert "escalate" in shown(request)
        return calls(("escalate", {})) if request["messages"][-1]["role"] == "user" else says("Done.")

    endpoint.scripts |= {"small": [unsure_at_first], "big": [lambda _: calls(("get_balance", {}))]}
    lab = Lab(replace(plan, strong=[f"{endpoint.url},model=big"], cheap=f"{endpoint.url},model=small"))
    for outcome in lab.outcomes(Condition("B3")):
        assert [step.by for step in outcome.run.steps] == ["strong", "cheap"]
        assert (outcome.run.strong_calls, outcome.run.cheap_calls) == (1, 2)


def test_an_interrupted_run_resumes_from_the_cached_replies(plan, endpoint):
    plan, asked = replace(plan, strong=[f"{endpoint.url},model=big"]), count()
    endpoint.scripts["big"] = [lambda request: looks_then_replies(request) if next(asked) <= 3 else 400]
    with pytest.raises(NextmoveError, match="scripted failure"):
        Lab(plan).outcomes(B0)
    endpoint.scripts["big"] = [looks_then_replies]

    def new_requests(plan, trials=1):
        lab = Lab(plan)
        endpoint.requests.clear()
        lab.play(B0, trials)
        return len(endpoint.requests)

    assert new_requests(plan) == 2 * TASKS - 3
    assert new_requests(plan) == 0
    assert new_requests(plan, trials=2) == 2 * TASKS  # a retry is a new sample
    assert new_requests(replace(plan, seed=1)) == 2 * TASKS


@pytest.mark.parametrize("flag", ["strong", "cheap", "backend"])
def test_an_unreachable_endpoint_fails_at_the_start(tmp_path, flag):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(NextmoveError, match=f"--{flag}: .*Connection"):
            run_paper(Plan(tmp_path / "out", development=True, **{flag: [url] if flag == "strong" else url}))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("big", "not a URL"),
        ("{},name=big", "'name' is not a setting"),
        ("{},model=big,key_env=NO_SUCH_VARIABLE", "is not set"),
        ("{},model=big,input_price=free", "prices as numbers"),
        ("{},model=unknown", "the script has ended"),
    ],
)
def test_a_mistaken_endpoint_is_refused_with_the_cause(plan, endpoint, text, cause):
    with pytest.raises(NextmoveError, match=cause):
        Lab(replace(plan, strong=[text.format(endpoint.url)]))
