import json
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import nextmove
from nextmove import NextmoveError
from nextmove.calibrate import calibrate
from nextmove.cli import main
from nextmove.conversation.events import Tool
from nextmove.data.catalogs import Given
from nextmove.data.synthetic import TOOLS
from nextmove.evaluate.run import evaluate
from nextmove.evaluate.verdict import verdict_in_words
from nextmove.gate.policy import Policy
from nextmove.model.folder import ARGUMENTS, HEAD, Manifest, read_manifest, task_key, write_manifest
from nextmove.model.questions import agent_questions
from nextmove.train import train
from nextmove.training.handmade.regimes import RESUMED
from nextmove.training.handmade.resuming import OldModel
from tests.conftest import OPTIONS, QUESTIONS, contents
from tests.support.logged import FIND, UNSURE, conversation, play, records, reply, scripted_gate, turn, user

PAY = Tool("pay_fine", "Settle what a member owes.", {"type": "object", "properties": {"card": {"type": "string"}}})
RULE = {"tool": "renew_loan", "lookup": ["list_loans"], "argument": None}
GATE = {"risk": 0.2, "shortlist_rate": 0.9, "rules": [RULE], "thresholds": {"read": 0.5, "stop": 0.5}}


def paying(card):
    return [user(f"Take my money. Card {card}."), *turn(("pay_fine", {"card": str(card)}, "paid")), reply("Paid.")]


def write_decisions(path, tasks=6, **options):
    gate = scripted_gate(log=path, **options)
    for number in range(tasks):
        play(gate, conversation(f"Ann{number}"), session=f"chat-{number}")
    return path


@pytest.fixture
def briefly(monkeypatch):
    monkeypatch.setattr("nextmove.training.handmade.fit._MIN_STEPS", 1)
    monkeypatch.setattr("nextmove.training.handmade.resuming.RESUMED", RESUMED._replace(epochs=1))


@pytest.fixture
def resuming(own_folder, settings):
    write_manifest(own_folder, replace(read_manifest(own_folder), gate=GATE))
    return replace(settings, encoder=None, start=own_folder)


@pytest.mark.slow
def test_escalated_steps_teach_a_new_tool_in_place_but_give_no_thresholds(
    own_folder, model, resuming, tmp_path, states, decisions, caplog, capsys
):
    def agreement(model):
        choices = (model.ask(state, QUESTIONS)["next"]["choice"] for state in states)
        return np.mean([choice == decision.action for choice, (_, decision) in zip(choices, decisions, strict=True)])

    gate, old = scripted_gate(tools=(PAY, *TOOLS), log=tmp_path / "log.jsonl"), read_manifest(own_folder)
    for card in range(1000, 1010):
        play(gate, paying(card))
    flags = ["--from", own_folder, "--out", own_folder, "--device", "cpu"]
    with mock.patch("nextmove.cli.log_to_stderr"), mock.patch("nextmove.cli.signal"):  # those would outlast the test
        main(["train", *map(str, [tmp_path / "log.jsonl", *flags])])

    new, learned = read_manifest(own_folder), nextmove.load(own_folder, device="cpu")
    questions = agent_questions(OPTIONS | {PAY.name: PAY.description})
    before, after = (each.ask(paying(4321)[:1], questions)["next"]["probabilities"] for each in (model, learned))
    assert before[PAY.name] < 0.5 < after[PAY.name]
    assert agreement(learned) > agreement(model) - 0.05
    assert [tool.name for tool in new.tools] == [tool.name for tool in (*old.tools, PAY)]
    assert old.trained_tasks.items() < new.trained_tasks.items() and new.data["from"] == old.name

    assert Policy.stored(new.gate, {}).idle and (new.temperatures, new.held_out) == (old.temperatures, {})
    assert [new.gate[wish] for wish in ("risk", "shortlist_rate", "rules")] == [0.2, 0.9, [RULE]]
    assert "nextmove calibrate" in caplog.text and "escalates everything" in capsys.readouterr().out


def test_the_gates_unchecked_choices_teach_nothing(resuming, tmp_path, briefly):
    def weights(choice):
        def script(state):
            return choice if "Thanks" in str(state) else UNSURE

        gate = scripted_gate(script, log=tmp_path / f"{choice.tool}.jsonl")
        for number in range(6):
            last = turn((choice.tool, choice.arguments, "ok"))
            play(gate, [*conversation(f"Ann{number}"), user("Thanks"), *last])
        train([tmp_path / f"{choice.tool}.jsonl"], tmp_path / choice.tool, resuming)
        return {name.name: data for name, data in contents(tmp_path / choice.tool).items()}

    first, second = weights(FIND), weights(replace(FIND, tool="list_loans", arguments={"member": "Ann1"}))
    for name in (HEAD, ARGUMENTS):
        assert first[name] == second[name] != (resuming.start / name).read_bytes()


def test_only_audited_steps_of_tasks_that_a_member_has_not_seen_calibrate(resuming, tmp_path, briefly):
    log = write_decisions(tmp_path / "log.jsonl", tasks=12, audit_rate=0.5, seed=0)
    seen = {task_key(f"chat-{number}"): 3 for number in range(4)}
    old = replace(read_manifest(resuming.start), trained_tasks=seen, tuned_tasks=[task_key("chat-0")])
    write_manifest(resuming.start, old)
    before = contents(resuming.start)
    new = train([log], tmp_path / "new", resuming)

    audited = [each for each in records(log, "jev.decision") if each["sampled"] and each["sessionId"] != "chat-0"]
    parallel = sum(each["stepIndex"] == 2 for each in audited)  # that turn has two calls
    assert new.gate["held_out"]["turns"] == len(audited) == new.held_out["decisions"] - parallel
    assert new.temperatures != old.temperatures
    assert seen.items() < new.trained_tasks.items() and new.tuned_tasks == old.tuned_tasks
    assert contents(resuming.start) == before


def test_calibrate_takes_only_a_fair_sample(own_folder, tmp_path):
    escalated = write_decisions(tmp_path / "escalated.jsonl")
    with pytest.raises(NextmoveError, match=r"too few tasks.*shadow mode"):
        calibrate(own_folder, [escalated], None, "cpu", {}, strict=False)
    shadowed = write_decisions(tmp_path / "shadowed.jsonl", shadow=True)
    assert calibrate(own_folder, [escalated, shadowed], None, "cpu", {}, strict=False).decisions == 6 * 5


def test_evaluate_gives_no_verdict_on_escalated_steps_alone(folder, tmp_path, caplog):
    report = evaluate(folder, [write_decisions(tmp_path / "escalated.jsonl")], None, "cpu", tau=0.5)
    assert "30 of these 30 decisions are no fair sample" in caplog.text
    assert "No verdict" in "".join(verdict_in_words(report["gate"]))


def test_a_given_schema_replaces_the_old_one_even_without_a_description(folder, tmp_path):
    old, given = OldModel(folder), tmp_path / "tools.json"
    first = old.manifest.tools[0]
    given.write_text(json.dumps([{"name": first.name, "inputSchema": PAY.parameters | {"title": "New"}}]))
    [tool, *_] = Given(given).over(old.tools({}))
    assert (tool.description, tool.parameters["title"]) == (first.description, "New")


@pytest.mark.parametrize(
    ("flags", "problem"),
    [({"encoder": "other"}, "Leave out --encoder"), ({"tune_encoder": True}, "Leave out --tune-encoder")],
)
def test_the_encoder_cannot_change(resuming, log, tmp_path, flags, problem):
    with pytest.raises(NextmoveError, match=problem):
        train([log], tmp_path / "new", replace(resuming, **flags))


def test_a_start_that_is_no_model(resuming, log, tmp_path):
    shutil.rmtree(resuming.start)
    with pytest.raises(NextmoveError, match="not a model folder"):
        train([log], tmp_path / "new", resuming)
    assert not (tmp_path / "new").exists()


def test_a_task_that_an_old_folder_named_otherwise_keeps_its_fold(own_folder):
    old = OldModel(own_folder)
    old.manifest = Manifest("", trained_tasks={task_key(str(number)): 3 for number in range(6)})
    assert {*old.folds({f"retail/{number}" for number in range(6)}, seed=0).values()} == {3}
