import csv
import gzip
import json

import numpy as np
import pytest

from nextmove.bench.transfer import run
from nextmove.bench.transfer.cases import CALL, Case, kind_of_action, next_action
from nextmove.bench.transfer.cosine import Cosine, Opening
from nextmove.bench.transfer.report import print_transfer
from nextmove.bench.transfer.rows import ROWS
from nextmove.bench.transfer.run import Plan, measure_transfer
from nextmove.bench.transfer.scoring import score
from nextmove.cli import main
from nextmove.conversation.events import REPLY, Tool
from nextmove.errors import NextmoveError
from nextmove.model.encoder.encoder import MULTILINGUAL_ENCODER
from tests.released.bench_keys import lost_keys

SCHEMA = {"type": "object", "properties": {"where": {"type": "string"}}, "required": ["where"]}
TIDE, DICE = ({"name": name, "description": f"The {name}.", "parameters": SCHEMA} for name in ("tide", "dice"))


def user(text):
    return [{"role": "user", "content": text}]


def bfcl(name, text, *tools):
    return [{"id": f"{name}_0", "question": [user(text)], "function": tools, "ground_truth": [{text: {}}]}]


def files():
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "tide", "arguments": "{}"}}]}
    messages = [*user("tide"), call, {"role": "tool", "tool_call_id": "1", "content": "low"}]
    episode = {"messages": [*messages, {"role": "assistant", "content": "Low."}]}
    banking = [{"text": "tide, please", "category": "tide"}, {"text": "dice", "category": "dice"}]
    massive = [("tide", "train"), ("moon", "train"), ("dice", "dev"), ("tide", "test")]
    absent = "1. tool name: dice, tool description: The dice."
    found = {
        "tool-choice/when2call/test_llm_judge": [
            {"question": "tide", "tools": [json.dumps(TIDE)], "correct_answer": "tool_call"},
            {"question": "tide", "tools": [json.dumps(TIDE)], "correct_answer": "request_for_info"},
            {"question": "moon", "tools": [], "correct_answer": "cannot_answer"},
        ],
        "tool-choice/functionchat-ko/calldecision": [
            {"input_messages": user("물때"), "input_tools": [{"function": TIDE}], "type_of_output": kind}
            for kind in ("call", "slot", "relevance")
        ],
        "tool-choice/metatool/tools": [TIDE, DICE],
        "tool-choice/metatool/single_tool": [{"Query": "dice", "Tool": "dice"}],
        "tool-choice/metatool/multi_tool": [],
        "tool-choice/metatool/reliability": [{"query": "tide", "tool": "tide", "action_prompt": absent}],
        "tool-choice/metatool/awareness": [],
        "intents/banking77/train": banking,
        "intents/banking77/test": banking,
        "intents/clinc150/test": [["tide", "tide"], ["dice", "dice"]],
    }
    for live in ("", "live_"):
        simple = "live_simple" if live else "simple_python"
        found[f"tool-choice/bfcl/{simple}"] = bfcl(simple, "tide", TIDE)
        found[f"tool-choice/bfcl/{live}multiple"] = bfcl(f"{live}multiple", "dice", TIDE, DICE)
        found[f"tool-choice/bfcl/{live}irrelevance"] = bfcl(f"{live}irrelevance", "moon", TIDE)
    for locale in ("en-US", "pt-PT"):
        found[f"intents/massive/{locale}"] = [
            {"utt": f"{intent} {locale}", "intent": intent, "partition": split} for intent, split in massive
        ]
    for name in ("retail", "airline", "agentdojo"):
        found[f"trajectories/{name}/test"] = [episode, episode | {"reward": 0}]
    return found


def write(file, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode()))


@pytest.fixture
def data(tmp_path):
    for name, rows in files().items():
        write(tmp_path / f"{name}.jsonl.gz", rows)
    for folder in (tmp_path / "trajectories").iterdir():
        (folder / "tools.json").write_text(json.dumps([TIDE, DICE]))
    return tmp_path


class Words:
    """An encoder that knows three words."""

    def __init__(self, *_):
        pass

    def embed(self, texts):
        return np.array([[word in text for word in ("tide", "dice", "moon")] for text in texts], np.float32)


class FirstOption:
    def __init__(self, folder, device):
        self.name = str(folder)

    def ask(self, state, questions):
        ((name, question),) = questions.items()
        return {name: {"probabilities": {option: float(not at) for at, option in enumerate(question["criteria"])}}}


@pytest.fixture
def stand_ins(monkeypatch, tmp_path):
    monkeypatch.setattr(run, "load", FirstOption)
    monkeypatch.setattr(run, "Encoder", Words)
    monkeypatch.setattr(run, "open_runtime", lambda *_: None)
    monkeypatch.setattr(run, "chosen_folder", lambda folder, multilingual: folder or tmp_path)


@pytest.mark.parametrize(
    ("name", "answers", "options"),
    [
        ("bfcl-multiple", ["dice"], ["tide", "dice"]),
        ("bfcl-live-multiple", ["dice"], ["tide", "dice"]),
        ("bfcl-call", [CALL, REPLY], ["tide", REPLY]),
        ("bfcl-live-call", [CALL, REPLY, CALL], ["tide", REPLY]),
        ("when2call", [CALL, "ask_user", "cannot_answer"], ["tide", "ask_user", "cannot_answer"]),
        ("functionchat", [CALL, "ask_user", "cannot_answer"], ["tide", "ask_user", "cannot_answer"]),
        ("retail", ["tide", REPLY], ["tide", "dice", REPLY]),
        ("banking77", ["tide", "dice"], ["dice", "tide"]),
        ("clinc150", ["tide", "dice"], ["dice", "tide"]),
        ("massive-trained", ["tide"], ["moon", "tide"]),
    ],
)
def test_each_set_gives_its_answers_and_options(data, name, answers, options):
    cases = ROWS[name].read(data)
    assert ([case.answer for case in cases], [*cases[0].options]) == (answers, options)


def test_a_state_has_the_schemas_and_stops_before_its_decision(data):
    first, second = ROWS["retail"].read(data)
    assert first.state == {
        "messages": user("tide"),
        "tools": [{"type": "function", "function": it} for it in (TIDE, DICE)],
    }
    assert second.state["messages"][-1]["content"] == "low"


def test_the_tools_together_must_pass_one_half():
    case = kind_of_action([], [Tool("a"), Tool("b")], {REPLY: ""}, CALL)
    assert score([case], lambda _: {"a": 0.3, "b": 0.3, REPLY: 0.4})["accuracy"] == 1
    assert score([case], lambda _: {"a": 0.25, "b": 0.25, REPLY: 0.5})["accuracy"] == 0


def test_the_figures_weigh_classes_alike():
    cases = [Case("", "", {}, answer) for answer in "aaab"]
    expected = {"accuracy": 0.75, "balanced_accuracy": 0.5, "macro_f1": 3 / 7, "ece": 0.15}
    assert score(cases, lambda _: {"a": 0.9, "b": 0.1}) == pytest.approx(expected)


def test_the_baseline_takes_its_threshold_from_training():
    tools = (Tool("tide"), Tool("dice"))
    near, far = (next_action(user(text), tools, {REPLY: ""}, "") for text in ("tide", "moon"))
    cosine = Cosine(Words(), [Opening("dice", tools, True), Opening("moon", tools, False)])
    assert cosine.probabilities(near)["tide"] > 0.9 < cosine.probabilities(far)[REPLY]
    assert sum(cosine.probabilities(far).values()) == pytest.approx(1)
    contrary = Cosine(Words(), [Opening("dice", tools, False), Opening("moon", tools, True)])
    assert contrary.probabilities(near)[REPLY] > 0.9


def test_a_row_is_marked_as_seen_unless_its_model_left_it_out(data, stand_ins, capsys):
    plan = Plan(data, data / "all", {"airline": data / "less"}, ["bfcl-multiple", "airline", "agentdojo"], device="cpu")
    report = measure_transfer(plan)
    assert {name: (row["model"], row["seen_in_training"]) for name, row in report["untrained"].items()} == {
        "bfcl-multiple": (str(data / "all"), False),
        "airline": (str(data / "less"), False),
        "agentdojo": (str(data / "all"), True),
    }
    which = report["untrained"]["bfcl-multiple"]
    assert (which["nextmove"]["accuracy"], which["nextmove"]["ece"], which["cosine"]["accuracy"]) == (0, 1, 1)
    print_transfer(report)
    printed = capsys.readouterr().out
    assert printed.count("SEEN") == 1 and "--without agentdojo=MODEL" in printed


def test_massive_is_taught_in_english_alone(data, stand_ins, monkeypatch):
    taught = []

    def train(paths, out, settings):
        taught.append(([*csv.reader(paths[0].read_text().splitlines())], settings.encoder))

    monkeypatch.setattr("nextmove.train.train", train)
    report = measure_transfer(Plan(data, only=["massive-trained"], device="cpu"))
    assert taught == [([["text", "label"], ["tide en-US", "tide"], ["moon en-US", "moon"]], MULTILINGUAL_ENCODER)]
    assert report["trained"]["massive-trained"]["cosine"]["accuracy"] == 1


def test_the_command_limits_its_cases(data, stand_ins, capsys, monkeypatch):
    monkeypatch.setattr("nextmove.cli.log_to_stderr", lambda: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    main(["bench", "transfer", "--data", str(data), "--only", "clinc150,banking77", "--limit", "1", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert not lost_keys("transfer", report)
    assert {name: row["cases"] for name, row in report["untrained"].items()} == {"banking77": 1, "clinc150": 1}


@pytest.mark.parametrize(
    ("file", "rows", "cause"),
    [
        ("intents/massive/pt-PT", None, "has no intents/massive/pt-PT"),
        ("tool-choice/metatool/tools", None, "has no tool-choice/metatool/tools"),
        ("intents/banking77/train", [{"text": "a"}], "train.jsonl.gz, line 1.*it has no 'category'"),
        ("intents/clinc150/test", [], "holds no case for 'CLINC150"),
    ],
)
def test_bad_data_fails_before_a_model_is_loaded(data, monkeypatch, file, rows, cause):
    monkeypatch.setattr(run, "load", None)
    path = data / f"{file}.jsonl.gz"
    path.unlink() if rows is None else write(path, rows)
    with pytest.raises(NextmoveError, match=cause):
        measure_transfer(Plan(data))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({}, "is not a folder"),
        ({"only": ["bfcl"]}, "'bfcl' is not one of bfcl-multiple"),
        ({"without": {"retail": None}}, "'retail' is not one of airline, agentdojo"),
    ],
)
def test_bad_flags_name_the_cause(tmp_path, flags, cause):
    with pytest.raises(NextmoveError, match=cause):
        measure_transfer(Plan(tmp_path / "absent", **flags))
