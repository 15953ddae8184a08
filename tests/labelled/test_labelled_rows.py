import json
import shutil
from functools import partial
from itertools import product

import numpy as np
import pytest

import nextmove
from nextmove import NextmoveError
from nextmove.cli import _parser
from nextmove.data.files.spreadsheets import read_table
from nextmove.data.synthetic import write_synthetic_log
from nextmove.labelled import fit
from nextmove.labelled.rows import separate
from nextmove.model.answerers.classifier import Sample
from nextmove.model.arrays import unit
from nextmove.model.engine import open_engine
from nextmove.model.folder import read_manifest
from nextmove.model.routing import learned_questions
from nextmove.train import Settings, train
from tests.conftest import QUESTIONS

TEAMS = {"billing": "my invoice is wrong", "technical": "the screen froze", "sales": "quote for more seats"}
HURRY = ["whenever you like", "sometime this week", "right now"]
TEAM = {"type": "choice", "instructions": "Which team should handle this?", "criteria": dict.fromkeys(TEAMS)}
ANGRY = {"type": "noul", "instructions": "Is the customer angry?"}
URGENT = {"type": "score", "instructions": "How urgent is `ticket.text`?", "criteria": ["low", "medium", "high"]}
TICKET = {"team": TEAM, "angry": ANGRY, "urgent": URGENT}
CLEAN = 'text,label\n"Café, please",drink\n"A ""big"" bun",food\nTea; no milk,drink\n'


def ticket(team, hurry, angry, name):
    return {"ticket": {"text": f"{name} here: {TEAMS[team]}, {HURRY[hurry]}, {'idiots' if angry else 'thanks'}"}}


def write_tickets(path, names):
    with path.open("w") as stream:
        for team, hurry, angry, name in product(TEAMS, range(3), (True, False), names):
            answers = {"team": team, "angry": angry, "urgent": hurry}
            row = {"state": ticket(team, hurry, angry, name), "questions": TICKET, "answers": answers}
            print(json.dumps(row), file=stream)
    return path


def write_row(tmp_path, question, answer):
    path = tmp_path / "rows.jsonl"
    path.write_text(json.dumps({"state": "Hi", "questions": {"q": question}, "answers": {"q": answer}}))
    return path


def command(*words):
    arguments = _parser().parse_args([*map(str, words), "--device", "cpu"])
    arguments.run(arguments)


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return write_tickets(tmp_path_factory.mktemp("rows") / "tickets.jsonl", ["Ann", "Bo", "Cy"])


@pytest.fixture(scope="module")
def taught(tmp_path_factory, rows, folder):
    path = tmp_path_factory.mktemp("models") / "taught"
    train([rows], path, Settings(device="cpu", start=folder))
    return path


@pytest.fixture(scope="module")
def ask(taught):
    return partial(nextmove.load(taught, device="cpu").ask, ticket("sales", 0, True, "Di"))


@pytest.fixture
def table(tmp_path):
    lines = [f"{thing} number {n},{label}" for n in range(16) for thing, label in [("tea", "drink"), ("bun", "food")]]
    (tmp_path / "menu.csv").write_text("\n".join(["text,label", *lines]))
    return tmp_path / "menu.csv"


def test_one_model_holds_three_questions_beside_the_agents(ask):
    answers = ask({"a": TEAM, "b": ANGRY, "c": URGENT})
    assert answers["a"]["choice"] == "sales" and answers["b"]["noul"] > 0.9 and answers["c"]["score"] < 0.1
    assert all(each["x_calibrated"] for each in (answers | ask(QUESTIONS)).values())


def test_a_learned_question_is_known_by_options_and_meaning(ask):
    def answer(question):
        return ask({"q": question})["q"]

    reordered = answer(TEAM | {"criteria": dict.fromkeys(["Technical", "Sales", "Billing"])})
    assert reordered["probabilities"]["Sales"] == answer(TEAM)["probabilities"]["sales"]
    assert answer(ANGRY | {"instructions": "The customer is angry."}) == answer(ANGRY)
    negated = answer(ANGRY | {"instructions": "The customer is not angry."})
    assert negated["x_calibrated"] and negated["noul"] == pytest.approx(1 - answer(ANGRY)["noul"], abs=1e-4)
    fewer = answer(TEAM | {"criteria": {"sales": None, "billing": None}})
    assert fewer["choice"] == "sales" and not fewer["x_calibrated"]
    assert not answer(TEAM | {"criteria": TEAM["criteria"] | {"legal": None}})["x_calibrated"]
    assert not answer(URGENT | {"instructions": "How urgent is `ticket.title`?"})["x_calibrated"]


@pytest.mark.parametrize(("entailed", "same"), [(-0.1, True), (-3, False)])
def test_a_reworded_noul_needs_the_judges_word(taught, monkeypatch, entailed, same):
    monkeypatch.setattr(learned_questions, "_RELATED", 0)  # a random encoder knows no synonyms
    judged = []

    def judge(pairs):
        judged.extend(pairs)
        return np.array([[entailed, -3, -3, 0]] * len(pairs))

    model = nextmove.Model(open_engine(taught, "cpu", judges=lambda: judge))
    assert model.ask("Hi", {"q": ANGRY | {"instructions": "Is the customer mad?"}})["q"]["x_calibrated"] == same
    assert any("mad" in ours and "angry" in theirs for ours, theirs in judged)


def test_a_table_alone_makes_a_model(table, tiny_encoder, tmp_path, capsys):
    command("train", table, "--out", tmp_path / "model", "--encoder", tiny_encoder)
    assert "label (choice, 32 rows)" in capsys.readouterr().out
    model = nextmove.load(tmp_path / "model", device="cpu")
    question = {"type": "choice", "instructions": "What is it?", "criteria": {"food": "To eat", "drink": None}}
    answer = model.ask("some tea", {"q": question})["q"]
    assert (answer["choice"], answer["x_calibrated"]) == ("drink", True)


def test_rows_leave_the_agents_answers_as_they_were(ask, model):
    assert ask(QUESTIONS) == model.ask(ticket("sales", 0, True, "Di"), QUESTIONS)


@pytest.mark.slow
def test_logs_beside_rows_keep_the_questions_learned_before(taught, ask, table, tmp_path):
    write_synthetic_log(tmp_path / "log.jsonl", tasks=6, seed=2)
    manifest = train([tmp_path / "log.jsonl", table], tmp_path / "more", Settings(device="cpu", start=taught))
    assert [each["title"] for each in manifest.learned] == ["label", "team", "angry", "urgent"]
    more = nextmove.load(tmp_path / "more", device="cpu")
    assert more.ask(ticket("sales", 0, True, "Di"), TICKET) == ask(TICKET) and manifest.data["tasks"] >= 5


def test_evaluate_and_calibrate(taught, rows, tmp_path, capsys):
    folder, new = shutil.copytree(taught, tmp_path / "model"), write_tickets(tmp_path / "new.jsonl", ["Di", "Ed"])
    command("evaluate", folder, new, "--json")
    report = json.loads(capsys.readouterr().out)["questions"]
    assert [(each["accuracy"], each["rows"], each["rows_seen"]) for each in report] == [(1, 36, 0)] * 3
    assert [each["most_frequent"] for each in report] == pytest.approx([1 / 3, 1 / 2, 1 / 3])

    with pytest.raises(NextmoveError, match="Too few rows to calibrate 'team' on: 0"):
        command("calibrate", folder, rows)
    with pytest.raises(NextmoveError, match="flags need agent logs"):
        command("calibrate", folder, rows, "--risk", 0.1)
    flipped = tmp_path / "flipped.jsonl"
    flipped.write_text(new.read_text().replace('"angry": true', '"angry": false', 9))
    old = read_manifest(folder)
    with pytest.raises(NextmoveError, match="--strict"):
        command("calibrate", folder, flipped, "--strict")
    assert read_manifest(folder) == old
    command("calibrate", folder, flipped)
    changed = read_manifest(folder)
    assert changed.learned[1]["temperature"] > 4 * old.learned[1]["temperature"] and changed.name != old.name


@pytest.mark.parametrize("most", [100, 12])
def test_held_out_logits_are_those_of_a_fit_without_the_row(monkeypatch, most):
    monkeypatch.setattr(fit, "_MAX_ROWS", most)
    # With or without the row, each term is in enough rows to be stored.
    vectors = unit(np.random.default_rng(0).normal(size=(24, 4)).astype(np.float32))
    samples = [Sample(vector, np.array([key % 3]), key, False) for key, vector in enumerate(vectors)]
    labels, others = np.arange(24) % 2, slice(1, None) if most == 100 else slice(2, None, 2)
    _, logits, answers = fit.fit_classifier([*samples, samples[0]], np.append(labels, 0), 2)
    without, _, _ = fit.fit_classifier(samples[others], labels[others], 2)
    assert answers.tolist() == labels.tolist()
    np.testing.assert_allclose(logits[0], without.logits(samples[:1])[0], atol=1e-3)


@pytest.mark.parametrize(
    ("question", "answer", "label"),
    [
        (TEAM, {"type": "choice", "choice": "Sales"}, "sales"),
        (ANGRY, "Yes", "true"),
        (ANGRY, {"noul": 0.2}, "false"),
        (URGENT, "high", "2"),
        (URGENT, {"score": 0.7}, "1"),
        (URGENT | {"criteria": ["1", "2", "3"]}, "1", "0"),
    ],
)
def test_the_forms_of_an_answer(tmp_path, question, answer, label):
    logs, (lesson,) = separate([write_row(tmp_path, question, answer)])
    assert (logs, [row.label for row in lesson.rows]) == ([], [label])


@pytest.mark.parametrize(
    ("question", "answer", "message"),
    [
        (TEAM, "legal", "line 1: the answer to 'q' is 'legal', and should be one of its options"),
        (URGENT, 3, "its number from 0 to 2"),
        ({"type": "box"}, 1, "line 1: questions.q.type"),
        (TEAM, None, "no row has an answer"),
        (TEAM, "sales", "at least 10 different states and two answers, and 'q' has 1 and 1"),
    ],
)
def test_bad_rows_are_named(tmp_path, settings, question, answer, message):
    with pytest.raises(NextmoveError, match=message):
        train([write_row(tmp_path, question, answer)], tmp_path / "model", settings)


def test_a_folder_of_logs_and_tables(tmp_path, log, table):
    shutil.copy(log, tmp_path / "log.jsonl")
    (tmp_path / "more.csv").write_text("text,label\nsoup,Food\npen,other\nmilk,drink\n")
    (tmp_path / "spam.csv").write_text("text,Is it spam?\nbuy now,Yes\nhello,no\n")
    logs, (menu, spam) = separate([tmp_path])
    assert (logs, [*menu.question.options], len(menu.rows)) == (
        [tmp_path / "log.jsonl"],
        ["drink", "food", "other"],
        35,
    )
    assert (spam.question[:2], [row.label for row in spam.rows]) == (("noul", "Is it spam?"), ["true", "false"])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        'sep=;\nMenu;;\n\nid; Category ;Text\n1;drink;Café, please\n;;\n2;food;"A ""big"" bun"\n3;drink ;"Tea; no milk"'.encode(),  # noqa: E501
    ],
)
def test_a_table_as_spreadsheets_save_it(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    expected = [("Café, please", "drink"), ('A "big" bun', "food"), ("Tea; no milk", "drink")]
    assert [cells[:2] for cells in read_table(tmp_path / "a.csv").rows] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("tea,drink\n", "no line of headings"),
        ("text,label\ntea, please,drink\n", "line 2: 3 cells under 2 headings"),
        ('text,label\n"tea,drink\nbun,food\n', "line 2: a quote is out of place"),
        ("text,label,label\n", "more than one"),
        ("PK\x03\x04", "a workbook"),
    ],
)
def test_a_table_that_cannot_be_read_is_named(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(NextmoveError, match=message):
        read_table(tmp_path / "a.csv")
