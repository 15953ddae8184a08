import asyncio
import json
import os
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import numpy as np
import pytest

import nextmove
from nextmove.conversation.states import read_state
from nextmove.model.engine import open_engine
from nextmove.model.entailment.passages import MAX_PASSAGES, Passages
from nextmove.model.entailment.paths import selected
from nextmove.model.entailment.statements import affirmed, answered, statement
from nextmove.model.folder import Manifest
from nextmove.model.questions import parse_questions
from nextmove.model.words import stems
from nextmove.serve import service
from nextmove.serve.jev.request import read_request
from tests.conftest import QUESTIONS

LOST = {"type": "noul", "instructions": "Is the parcel lost?"}


class WordJudge:
    """Entails a statement whose last word is in the passage, and contradicts any other."""

    def __init__(self):
        self.pairs = []

    def __call__(self, pairs):
        self.pairs += pairs
        said = [{*stems(claim)[-1:]} <= {*stems(passage)} for passage, claim in pairs]
        return np.array([[-0.1, -3, -6, 0] if each else [-6, -3, -0.1, 0] for each in said], np.float32)


@pytest.fixture
def judge():
    return WordJudge()


@pytest.fixture
def ask(folder, judge):
    model = nextmove.Model(open_engine(folder, "cpu", judges=lambda: judge))
    return lambda state, question: model.ask(state, {"q": question})["q"]


def filler(count):
    return [f"Entry {number} of the diary tells of the weather and the garden." for number in range(count)]


@pytest.mark.parametrize(
    ("text", "claim", "negated"),
    [
        ("Is the support agent polite? Mind the tone.", "The support agent is polite.", False),
        ("Does the customer request a refund?", "The customer requests a refund.", False),
        ("Is this a complaint?", "This is a complaint.", False),
        ("Decide whether the order has shipped", "The order has shipped.", False),
        ("The customer doesn't want to cancel.", "The customer wants to cancel.", True),
        ("It is not true that the door is open.", "The door is open.", True),
        ("The user says that it does not start.", "The user says that it does not start.", False),
        ("It is not paid and it is late.", "It is not paid and it is late.", False),
    ],
)
def test_a_question_becomes_a_statement(text, claim, negated):
    assert affirmed(statement(text)) == (claim, negated)


def test_an_option_becomes_a_statement():
    assert answered("How likely is the customer to leave?", "Unlikely") == "The customer is unlikely to leave."
    assert answered("What is the topic?", "sports") == "The topic is sports."


@pytest.mark.parametrize(
    ("path", "expected"),
    [("a.b[1].c", [2]), ("state.a['b'][-1].c", [2]), ("a.b.0", [None]), ("a.b[2]", []), ("cancel_order", [])],
)
def test_paths(path, expected):
    (question,) = parse_questions({"q": {"type": "noul", "instructions": f"Is `{path}` right?"}}).values()
    assert [*selected({"a": {"b": [None, {"c": 2}]}}, question).values()] == expected


def test_json_is_read_as_prose():
    state = read_state({"order": {"paid": False, "ship_to": "Oslo", "items": []}})
    assert Passages(state, {}).texts == ["order items: none. order is not paid. order ship to: Oslo."]


def test_a_noul_follows_its_statement_its_negation_and_its_sides(ask):
    state = "My parcel is lost."
    yes = ask(state, LOST)
    assert yes == {"type": "noul", "noul": pytest.approx(0.9869), "x_calibrated": False, "x_truncated": False}
    assert ask(state, LOST | {"instructions": "The parcel isn't lost."})["noul"] == pytest.approx(1 - yes["noul"])
    assert ask(state, LOST | {"criteria": {"true": "Yes", "false": "No"}}) == yes
    assert ask(state, LOST | {"criteria": {"true": "It was found", "false": "It was lost"}})["noul"] < 0.1
    as_choice = ask(state, LOST | {"type": "choice", "criteria": {"No": None, "Yes": None}})
    assert as_choice["probabilities"]["Yes"] == yes["noul"]


def test_a_path_hides_the_rest_of_the_state(ask, judge):
    state = {"messages": [{"role": "user", "content": "It is lost."}, {"role": "user", "content": "It is here."}]}
    answers = [ask(state, LOST | {"instructions": f"Is `messages[{n}].content` lost?"})["noul"] for n in (0, 1)]
    assert answers[0] > 0.9 and answers[1] < 0.1
    assert judge.pairs[-1] == ('The message says: "It is here."', "The content is lost.")


@pytest.mark.parametrize(("length", "truncated"), [(40, False), (MAX_PASSAGES * 50, True)])
def test_a_fact_in_the_middle_of_a_long_state_counts(ask, judge, length, truncated):
    sentences = filler(length)
    sentences.insert(length // 2, "The courier admits that the parcel was lost on the way.")
    answer = ask(" ".join(sentences), LOST)
    assert answer["noul"] > 0.9 and answer["x_truncated"] == truncated and len(judge.pairs) == 3


def test_any_level_can_win(ask):
    question = {"type": "score", "instructions": "How warm is the day?", "criteria": ["cold", "mild", "hot"]}
    assert [round(ask(f"It is {level} out.", question)["score"]) for level in question["criteria"]] == [0, 1, 2]
    bare = question | {"criteria": ["1", "2", "3"]}
    assert [round(ask(state, bare)["score"]) for state in ("It is cold.", "It is warm.")] == [0, 2]


@pytest.mark.parametrize(("state", "pairs"), [("Water plant 7.", 0), ("Do not water plant 7.", 4)])
def test_255_options_take_little_judging_and_their_order_moves_nothing(ask, judge, state, pairs):
    options = {f"plant_{number}": None for number in range(255)}
    answer = ask(state, {"type": "choice", "criteria": options})
    assert len(judge.pairs) == pairs
    assert ask(state, {"type": "choice", "criteria": dict(reversed(options.items()))}) == answer


@pytest.mark.parametrize("state", ["", " " * 600, "\ud83d" * 700, [], {}, [[1, None]], {"": {"": True}}, "{"])
def test_odd_states_and_questions_are_answered(ask, state):
    assert 0 <= ask(state, {"type": "noul", "instructions": " "})["noul"] <= 1
    assert ask(state, {"type": "choice", "criteria": {"": None, "other": "``"}})["choice"] in ("", "other")
    assert 0 <= ask(state, {"type": "score", "criteria": ["", {}]})["score"] <= 1


@pytest.mark.parametrize("manifest", [None, Manifest("tiny")], ids=["trained", "untrained"])
def test_the_agents_questions_never_load_the_judge(folder, manifest):
    engine = open_engine(folder, "cpu", manifest=manifest, judges=pytest.fail)
    assert nextmove.Model(engine).ask("When is Walden due?", QUESTIONS).keys() == QUESTIONS.keys()


def test_without_the_judge_similarity_answers_with_one_warning(folder, model, monkeypatch, caplog):
    monkeypatch.setenv("NEXTMOVE_NLI", "out/of-reach")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 1, "", "No network\n"))
    offline = nextmove.load(folder, device="cpu")
    for state in ("It is lost.", "It is here."):
        assert offline.ask(state, {"q": LOST}) == model.ask(state, {"q": LOST})
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert "out/of-reach cannot be had (No network)" in warning


def test_the_server_answers_agents_while_the_judge_loads(folder, judge, monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr(service, "Entailment", lambda _: lambda: loaded.wait(60) and judge)
    served = service.Service(folder, "cpu", 1, 128, None)

    def answer(questions):
        request = read_request({"model": "any", "state": "It is lost.", "questions": questions}, False, False)
        return asyncio.ensure_future(served.answer(request, asyncio.Event().wait))

    async def run():
        waiting = [answer({"q": LOST}) for _ in range(20)]
        try:
            await asyncio.wait_for(answer(QUESTIONS), 30)
            assert not any(each.done() for each in waiting)
        finally:
            loaded.set()
        return await asyncio.gather(*waiting)

    assert {each["answers"]["q"]["noul"] for each in asyncio.run(run())} == {0.9869}


_WITHOUT_TORCH = """
import json, sys
sys.modules.update(torch=None, transformers=None)
import nextmove
model = nextmove.load(device="cpu")
print(json.dumps([model.ask(state, {"q": question})["q"] for state, question in json.load(sys.stdin)]))
"""


@pytest.mark.slow
def test_the_real_judge_answers_new_cases_without_torch(real_embed):
    questions = tomllib.loads(Path(__file__).with_name("any_question_held_out.toml").read_text())["question"]
    cases = [(state, question, right) for question in questions for state, right in question.pop("cases")]
    asked, environment = json.dumps([case[:2] for case in cases]), os.environ | {"NEXTMOVE_NLI": ""}
    done = subprocess.run(
        [sys.executable, "-c", _WITHOUT_TORCH], input=asked, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and "cannot be had" not in done.stderr, done.stderr
    right = {"noul": [], "choice": [], "score": []}
    for answer, (_, _, expected) in zip(json.loads(done.stdout), cases, strict=True):
        value = answer[answer["type"]]
        right[answer["type"]].append((value if isinstance(value, str) else round(value)) == expected)
    assert all(np.mean(each) >= 0.7 for each in right.values()), right
