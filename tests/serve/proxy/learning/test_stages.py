import json
import shutil
from dataclasses import replace

import pytest

from nextmove.conversation.apis import CHAT
from nextmove.conversation.events import Tool
from nextmove.conversation.tools import openai_tool
from nextmove.data.synthetic import TOOLS
from nextmove.errors import NextmoveError
from nextmove.model.folder import read_manifest
from nextmove.serve.proxy.learning import steward
from nextmove.serve.proxy.learning.ledger.models import MODELS, restore
from tests.serve.proxy.learning.conftest import with_threshold
from tests.serve.proxy.learning.rig import USAGE, InlineJob, KeptInserter, says, user
from tests.support.help_desk import gated_copy, tools_file

pytestmark = pytest.mark.slow


def without_calls(episodes):
    """An agent that has stopped using its tools."""
    return [replace(each, events=tuple(event for event in each.events if event.kind != "call")) for each in episodes]


@pytest.fixture
def promoted(start, eager, traffic):
    rig = start(eager)
    rig.feed(traffic[:24])
    assert rig.settle()["stage"] == "answering"
    return rig


def test_it_trains_with_enough_tasks_and_answers_after_a_trial_on_others(start, eager, traffic):
    rig = start(eager)
    assert not rig.feed(traffic[:23])["calls"]
    agent = rig.settle()
    assert (agent["stage"], agent["waiting_for"]) == ("recording", "More tasks: it has 23 of the 24 that it trains on.")

    assert not rig.feed(traffic[23:24])["calls"]
    agent = rig.settle()
    assert (agent["stage"], agent["model"], agent["audits"]["episodes"]) == ("answering", read_manifest(eager).name, 6)
    assert [each.events for each in InlineJob.logs[0]] == [each.events for each in traffic[:18]]
    assert [tool.read_only for tool in sorted(InlineJob.logs[0][0].tools, key=TOOLS.index)] == [1, 1, 1, 0, 0, 0]

    counts = rig.feed(traffic[24:34])
    assert counts["calls"] == rig.agents[0]["turns_answered"] > 10 and not counts["wrong_writes"]
    assert rig.agents[0]["saving"]["audited"] and rig.agents[0]["saving"]["dollars"]["interval"][0] > 0


def test_a_model_that_does_not_pay_stays_in_shadow(start, eager, traffic):
    rig = start(eager)
    rig.feed([*traffic[:18], *without_calls(traffic[18:24])])
    agent = rig.settle()
    assert agent["stage"] == "shadow" and "100% of its calls would have been needless" in agent["waiting_for"]
    assert not rig.feed(traffic[24:28])["calls"]


def test_it_never_learns_from_an_episode_that_it_acted_in(start, eager, traffic):
    rig = start(eager, model=eager, audit_rate=0.5)
    assert rig.feed(traffic[:80])["calls"]
    rig.settle()
    gated = {str(row["id"]) for row in rig.ledger.rows("SELECT id FROM episodes WHERE answered")}
    assert len(gated) > 20 and InlineJob.logs[0] and gated.isdisjoint(each.id for each in InlineJob.logs[0])


@pytest.mark.parametrize("cause", ["the upstream model changed", "the tools changed"])
def test_a_change_goes_back_to_shadow_until_the_model_pays_there_too(promoted, traffic, cause):
    def feed(episodes):
        if cause == "the tools changed":
            return promoted.feed(replace(each, tools=(*TOOLS, Tool("pay_fine"))) for each in episodes)
        return promoted.feed(episodes, model="gpt-5")

    assert not feed(traffic[24:27])["calls"]
    agent = promoted.settle()
    assert (agent["stage"], agent["cause"]) == ("shadow", cause)
    assert promoted.feed(traffic[27:29])["calls"]  # the old setup goes on
    assert not feed(traffic[29:33])["calls"]
    assert promoted.settle()["stage"] == "answering" and feed(traffic[33:35])["calls"]


def test_another_llm_behind_the_same_name_goes_back_to_shadow(promoted):
    body = {"model": "gpt-4.1", "messages": [user("Thanks, bye")], "tools": [*map(openai_tool, TOOLS)], "n": 2}
    promoted.send(body, lambda body: CHAT.written(body | {"model": "gpt-4.1-next"}, says("Bye"), USAGE))
    agent = promoted.settle()
    assert (agent["stage"], agent["cause"]) == ("shadow", "the upstream model changed")


def test_a_users_own_files_in_the_folder_are_left_alone(start, tmp_path):
    own = [tmp_path / name / "notes" for name in ("work", "models")]
    for path in own:
        path.mkdir(parents=True)
    start(folder=tmp_path).learner.step()
    assert all(path.exists() for path in own)


def test_drift_goes_back_to_shadow_and_only_later_traffic_ends_it(start, eager, traffic):
    rig = start(model=eager, audit_rate=1)
    rig.feed(traffic[:12])
    assert rig.settle()["stage"] == "answering"
    rig.feed(without_calls(traffic[12:20]))
    agent = rig.settle()
    assert agent["stage"] == "shadow" and agent["cause"].startswith("drift")
    rig.feed(traffic[20:27])
    assert rig.settle()["stage"] == "answering"


def test_a_better_model_takes_over_and_restore_brings_the_other_back(start, folder, eager, traffic, tmp_path):
    timid = with_threshold(folder, tmp_path / "timid", 1.0)
    names = [read_manifest(each).name for each in (timid, eager)]
    rig = start(eager, model=timid, audit_rate=1)
    with pytest.raises(NextmoveError, match="no agent has a previous model"):
        restore(rig.options.folder, None)
    rig.feed(traffic[:24])
    agent = rig.settle()
    assert [agent["previous_model"], agent["model"]] == names
    for name in names:  # the second time undoes the first
        assert restore(rig.options.folder, None) == (agent["id"], name)
        assert rig.settle()["model"] == name


def test_a_model_that_saves_no_more_does_not_take_over(start, eager, traffic):
    rig = start(eager, model=eager, audit_rate=1)
    rig.feed(traffic[:24])
    assert rig.settle()["previous_model"] is None and len(InlineJob.logs) == 1


def test_with_no_hints_it_guesses_and_waits_for_a_person(start, eager, traffic):
    rig = start(eager, tools=None)
    rig.feed(traffic[:24])
    agent = rig.settle()
    (file,) = rig.options.folder.glob("tools-*.json")
    guesses = json.loads(file.read_text())
    reads = [tool["name"] for tool in guesses["tools"] if tool["annotations"]["readOnlyHint"]]
    assert reads == ["find_member", "list_loans", "search_catalog"]
    assert agent["stage"] == "recording" and str(file) in agent["waiting_for"] and not InlineJob.logs

    file.write_text("{ being edited")
    assert str(file) in rig.settle()["waiting_for"] and file.read_text() == "{ being edited"
    file.write_text(json.dumps(guesses | {"confirmed": True}))
    assert rig.settle()["stage"] == "answering" and rig.feed(traffic[24:26])["calls"]

    for tool in guesses["tools"]:
        tool["annotations"]["readOnlyHint"] = False
    file.write_text(json.dumps(guesses | {"confirmed": True}))
    rig.settle()
    assert not rig.feed(traffic[26:28])["calls"]


def test_another_agent_in_the_folder_has_its_own_stage(promoted, traffic):
    other = (Tool("get_weather"), Tool("book_trip"))
    assert not promoted.feed(replace(each, tools=other) for each in without_calls(traffic[24:27]))["calls"]
    promoted.settle()
    assert [agent["stage"] for agent in promoted.agents] == ["answering", "recording"]


@pytest.mark.parametrize("problem", ["no thresholds", "over a quarter of the tools are new"])
def test_a_given_model_that_can_make_no_call_holds_no_learning_up(start, folder, eager, traffic, problem):
    added = () if problem == "no thresholds" else tuple(Tool(f"other_{number}") for number in range(3))
    rig, episodes = start(eager, model=eager if added else folder), [replace(it, tools=TOOLS + added) for it in traffic]
    rig.feed(episodes[:23])
    agent = rig.settle()
    assert agent["stage"] == "recording" and "23 of the 24" in agent["waiting_for"] and problem in agent["waiting_for"]
    rig.feed(episodes[23:24])
    assert rig.settle()["stage"] == ("shadow" if added else "answering") and len(InlineJob.logs) == 1


def test_a_hint_that_is_taken_back_holds_for_the_given_model_too(start, eager, traffic, tmp_path):
    reads = {tool.name for tool in TOOLS if tool.read_only}
    rig = start(model=eager, tools=[tools_file(tmp_path, *reads)])
    rig.feed(traffic[:8])
    assert {call["tool"] for call in rig.settle()["latest_calls"]} == reads
    tools_file(tmp_path, "list_loans")
    rig.settle()
    rig.ledger.run("DELETE FROM inserted")
    rig.feed(traffic[8:16])
    assert {call["tool"] for call in rig.settle()["latest_calls"]} == {"list_loans"}


def test_a_given_model_that_fails_to_load_in_any_way_does_not_stop_the_start(start, eager, traffic, monkeypatch):
    monkeypatch.setattr(steward, "Inserter", lambda *_: 1 / 0)
    assert not start(model=eager).feed(traffic[:1])["calls"]


def test_a_learned_model_is_tried_as_it_answers_with_no_write(start, folder, traffic, tmp_path):
    writing = gated_copy(folder, tmp_path / "writing", write_risk=0.5)
    rig = start(writing, allow_writes=True)
    rig.feed(traffic[:24])
    # A trial shows the model an empty result for a needless read, so the same calls follow only from the same here.
    assert rig.settle()["audits"]["calls"] == rig.feed(traffic[18:24], needless_tokens=0)["calls"] > 0


@pytest.mark.parametrize("audit_rate", [0, 1])
def test_a_reply_is_read_ahead_only_where_the_gate_will_decide(start, eager, audit_rate, tmp_path, monkeypatch):
    monkeypatch.setattr(KeptInserter, "read_ahead", (read := []).append, raising=False)
    monkeypatch.setattr(steward, "_BEHIND_SECONDS", 60)
    rig = start(model=with_threshold(eager, tmp_path / "timid", 1.0), audit_rate=audit_rate)
    rig.say([user("Hello")], says("How can I help?"))
    assert read == ["How can I help?"][audit_rate:]


def test_shadow_mode_tries_a_model_and_never_answers(start, eager, traffic):
    rig = start(eager, mode="shadow")
    rig.feed(traffic[:24])
    agent = rig.settle()
    assert agent["stage"] == "shadow" and "The model pays" in agent["waiting_for"] and agent["model"] is None
    assert agent["audits"]["bill_saved"]["interval"][0] > 0


def test_a_broken_trainer_is_reported_and_not_run_again_at_once(start, traffic):
    rig = start(trains=None)
    rig.feed(traffic[:24])
    agent = rig.settle()
    assert agent["stage"] == "recording" and "out of memory" in agent["waiting_for"]
    assert rig.ledger.value("SELECT failures FROM agents") == 1


def test_a_second_replica_answers_with_the_leaders_model_and_takes_over_from_it(promoted, start, eager, traffic):
    replica = start(eager)
    assert replica.feed(traffic[24:26])["calls"]
    stray = shutil.copytree(eager, replica.options.folder / MODELS / "learned-before-a-crash")
    replica.settle()
    assert stray.exists()
    promoted.learner._coach.close()
    assert replica.settle()["stage"] == "answering" and not stray.exists()


def test_a_damaged_model_forwards_and_says_so(promoted, start, traffic):
    (manifest,) = promoted.options.folder.glob(f"{MODELS}/*/model.json")
    manifest.write_text("{}")
    promoted.learner._coach.close()
    restarted = start()
    assert not restarted.feed(traffic[24:26])["calls"]
    assert "damaged" in restarted.settle()["waiting_for"]


def test_without_a_folder_it_answers_and_audits_in_memory(start, eager, traffic):
    rig = start(folder=None, model=eager, audit_rate=0.5)
    counts, agent = rig.feed(traffic[:40]), rig.settle()
    assert agent["stage"] == "answering" and agent["turns_answered"] == counts["calls"] > 0
    assert 10 < agent["audits"]["episodes"] < 30 and agent["saving"]["audited"]


def test_a_tau_holds_for_the_answers_and_for_the_audits(start, folder, traffic):
    rig = start(model=folder, tau=0.5, audit_rate=0.5)
    assert rig.feed(traffic[:16])["calls"] and rig.settle()["audits"]["calls"]
