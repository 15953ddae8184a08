"""From `--risk` or `--goal` to a gate that acts, in process, through the server and in `evaluate`."""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection

import httpx
import pytest

from nextmove import Call, Escalate, Gate, NextmoveError
from nextmove.calibrate import calibrate
from nextmove.calibration.promise import Wishes
from nextmove.conversation.states import chat_state, router_state
from nextmove.cost import chosen_prices
from nextmove.data.logs import iter_episodes
from nextmove.data.synthetic import TOOLS, write_synthetic_log
from nextmove.evaluate.run import evaluate
from nextmove.evaluate.verdict import thresholds_in_words
from nextmove.gate.results import result_json
from nextmove.model.folder import read_manifest
from nextmove.model.questions import agent_questions
from nextmove.serve.launch import post, request_body, running_server
from nextmove.train import train
from tests.conftest import OPTIONS, QUESTIONS, contents, run_command
from tests.support.logged import records, reply, user

pytestmark = pytest.mark.slow

LISTED = [
    {
        "name": t.name,
        "description": t.description,
        "inputSchema": t.parameters,
        "annotations": {"readOnlyHint": t.read_only},
    }
    for t in TOOLS
]
READS = {tool.name for tool in TOOLS if tool.read_only}
RISK = 0.25


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    path = tmp_path_factory.mktemp("tools") / "tools.json"
    path.write_text(json.dumps({"tools": LISTED}))
    return path


@pytest.fixture(scope="module")
def gated(tmp_path_factory, log, tools, settings):
    folder = tmp_path_factory.mktemp("gated") / "model"
    rules = folder.with_name("rules.json")
    rules.write_text('[{"tool": "list_loans", "lookup": "find_member"}]')
    train([log], folder, replace(settings, tools=tools, wishes=Wishes(RISK, rules=rules)))
    return folder


@pytest.fixture(scope="module")
def results(gated, states):
    gate = Gate(gated, LISTED)
    return [gate.decide(state) for state in states]


def test_evaluate_reports_what_the_gate_does(gated, new_log, results):
    episodes = [episode for episode in iter_episodes([new_log]) if episode.successful]
    logged = [[(c.tool, json.loads(c.arguments)) for c in turn.calls] for each in episodes for turn in each.turns()]
    right = [(r.tool, r.arguments) in calls for r, calls in zip(results, logged, strict=True) if type(r) is Call]
    gate = json.loads(run_command("evaluate", gated, new_log, "--json").stdout)["gate"]
    assert gate["coverage"] == pytest.approx(len(right) / len(logged))
    assert gate["turns_saved"] == pytest.approx(sum(right) / len(logged))
    assert gate["risk"] == pytest.approx(1 - sum(right) / len(right))
    assert gate["risk"] <= RISK and gate["turns_saved"] > 0.25 and gate["pays"]


def test_it_makes_no_write_and_a_tool_without_a_hint_is_one(gated, states, results):
    assert {result.tool for result in results if type(result) is Call} == READS
    unmarked = Gate(gated, [tool | {"annotations": {}} for tool in LISTED])
    assert not any(type(unmarked.decide(state)) is Call for state in states[:40])


def test_the_server_and_a_remote_gate_decide_alike(gated, states, results):
    with running_server(gated) as server, closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        remote = Gate(server.url, LISTED, timeout=60)
        for state, result in zip(states[:40], results, strict=False):
            expected = json.loads(json.dumps(result_json(result)))
            expected |= {name: pytest.approx(expected[name], abs=0.001) for name in ("confidence", "done")}
            assert post(connection, request_body(state, QUESTIONS))["x_gate"] == expected
            assert json.loads(json.dumps(result_json(remote.decide(state)))) == expected
    assert type(remote.decide(states[0])) is Escalate


def test_a_server_in_shadow_mode_withholds_audits_and_counts(gated, states, results, tmp_path):
    place, call = next((place, result) for place, result in enumerate(results) if type(result) is Call)
    state, path = states[place], tmp_path / "asked.jsonl"
    changed = [tool | {"description": "Deprecated."} if tool["name"] == call.tool else tool for tool in LISTED]
    with (
        running_server(gated, "--shadow", "--record", path, "--redact") as server,
        closing(HTTPConnection("127.0.0.1", server.port)) as connection,
    ):
        sent = post(connection, request_body(state, QUESTIONS))["x_gate"]
        assert (sent["result"], sent["withheld"]["arguments"]) == ("escalate", call.arguments)
        post(connection, request_body({"messages": [*state["messages"], reply("No."), user("Oh.")]}, QUESTIONS))
        metrics = httpx.get(f"{server.url}/metrics").text
        assert Gate(server.url, LISTED, timeout=60).decide(state).reason == "shadow mode"
        sent = post(connection, request_body(state | {"tools": changed}, QUESTIONS))["x_gate"]
        assert "changed since training" in sent["withheld"]["reason"]
        edited = agent_questions(OPTIONS | {call.tool: f"{OPTIONS[call.tool]} Ids now start with X."})
        sent = post(connection, request_body(state, edited))["x_gate"]
        assert "changed since training" in sent["withheld"]["reason"]
    assert f'nextmove_gate_results_total{{result="call",tool="{call.tool}",withheld="true"}}' in metrics
    assert {"nextmove_audited_calls 1.0", "nextmove_live_risk 1.0", "nextmove_drifted 0.0"} <= {*metrics.splitlines()}
    assert f"{call.tool} has changed since" in "".join(server.log)
    first = records(path, "jev.decision")[0]
    assert (first["sampled"], first["gate"]["result"]) == (True, "call")
    assert path.with_name("asked.jsonl.key").exists()


def test_the_models_rules_go_with_it(gated, states):
    assert Gate(gated, LISTED).missing_lookup(states[0], "list_loans", {"member": "m1"}) == "find_member"


def test_a_conversation_in_the_routers_form_is_beyond_the_thresholds(gated, decisions):
    events = next(events for events, _ in decisions if sum(event.kind == "user" for event in events) > 1)
    gate = Gate(gated, LISTED)
    assert type(gate.decide(chat_state(events))) is Call
    assert "send `messages`" in gate.decide(router_state(events)).reason


def test_calibrate_allows_writes_only_when_asked_and_supported(gated, tmp_path, states):
    folder = shutil.copytree(gated, tmp_path / "model")
    write_synthetic_log(tmp_path / "log.jsonl", tasks=100, seed=2)
    result = calibrate(folder, [tmp_path / "log.jsonl"], None, "cpu", {}, False, Wishes(0.5, write_risk=0.5))
    assert result.gate["thresholds"]["write"] is not None
    gate = Gate(folder, LISTED)
    assert {each.tool for each in map(gate.decide, states) if type(each) is Call} - READS


def test_too_few_tasks_escalate_everything_and_say_how_many_would_do(gated, tmp_path, new_log, states):
    folder = shutil.copytree(gated, tmp_path / "model")
    calibrate(folder, [new_log], None, "cpu", {}, False, Wishes(0.05))
    said = "\n".join(thresholds_in_words(read_manifest(folder).gate))
    assert "too little data" in said and "tasks would do" in said and "escalates everything" in said
    gate = Gate(folder, LISTED)
    assert {type(gate.decide(state)) for state in states[:20]} == {Escalate}


def test_a_few_new_tasks_do_not_wipe_out_the_thresholds(gated, tmp_path):
    folder = shutil.copytree(gated, tmp_path / "model")
    write_synthetic_log(tmp_path / "log.jsonl", tasks=8, seed=2)
    with pytest.raises(NextmoveError, match="Nothing was changed"):
        calibrate(folder, [tmp_path / "log.jsonl"], None, "cpu", {}, False)
    assert contents(folder) == contents(gated)


def test_another_agents_tools_are_beyond_the_thresholds(gated, states, caplog):
    gate = Gate(gated, [*LISTED, *({"name": f"other_{number}"} for number in range(len(LISTED)))])
    assert "not trained on these tools: other_0, other_1" in caplog.text
    assert {type(gate.decide(state)) for state in states[:20]} == {Escalate}


def test_an_edited_threshold_is_refused(gated, tmp_path):
    file = shutil.copytree(gated, tmp_path / "model") / "model.json"
    file.write_text(file.read_text().replace('"write": null', '"write": 0.1'))
    with pytest.raises(NextmoveError, match="it was edited, and only `nextmove train`"):
        Gate(file.parent, LISTED)


@pytest.mark.parametrize(
    ("wishes", "cause"),
    [(Wishes(write_risk=0.1), "need a --risk"), (Wishes(0.1, write_risk=0.2), "Lower --write-risk")],
)
def test_impossible_wishes_change_nothing(own_folder, new_log, wishes, cause):
    before = contents(own_folder)
    with pytest.raises(NextmoveError, match=cause):
        calibrate(own_folder, [new_log], None, "cpu", {}, False, wishes)
    assert contents(own_folder) == before


@pytest.mark.parametrize("risk", ["0", "10", "nan", "10%"])
def test_an_impossible_risk_is_refused_at_once(log, tmp_path, risk):
    result = run_command("train", log, "--out", tmp_path / "model", "--risk", risk)
    assert result.returncode == 2 and "--risk" in result.stderr


@pytest.fixture(scope="module")
def thrifty(tmp_path_factory, folder, new_log, tools):
    copy = shutil.copytree(folder, tmp_path_factory.mktemp("goal") / "model")
    done = run_command("calibrate", copy, new_log, "--tools", tools, "--goal", "cost", "--device", "cpu")
    assert "Expected saving" in done.stdout, done.stderr
    return copy


def test_a_goal_lowers_the_bill_of_new_tasks_with_reads_alone(thrifty, tmp_path):
    write_synthetic_log(later := tmp_path / "later.jsonl", tasks=12, seed=7)
    gate = evaluate(thrifty, [later], None, "cpu", prices=chosen_prices(input=2, output=10))["gate"]
    assert gate["pays"] and gate["turns_saved"] > 0.25 and gate["needless"] < 1 / 3
    assert gate["cost"]["with"] == pytest.approx(gate["cost"]["without"] * (1 - gate["bill_saved"]))
    assert (gate["goal"], gate["promised_risk"], gate["wrong_calls"]["irreversible"]) == ("cost", None, 0)


def test_a_remote_gate_follows_the_goal(thrifty, states):
    def calls(gate):
        return [(it.tool, it.arguments) if type(it) is Call else type(it) for it in map(gate.decide, states)]

    with running_server(thrifty) as server:
        remote = calls(Gate(server.url, LISTED, timeout=60))
    assert remote == calls(Gate(thrifty, LISTED)) and {it[0] for it in remote if it is not Escalate} == READS
