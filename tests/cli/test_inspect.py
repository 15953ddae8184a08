import json
import subprocess
import sys
from collections import Counter

import pytest
from datasets import Dataset

from nextmove.cli import main
from nextmove.conversation.events import Tool
from nextmove.data.catalogs import Given
from nextmove.data.logs import iter_episodes
from nextmove.model.questions import agent_questions
from nextmove.train import Settings, train
from tests.support import in_dialects as form
from tests.support.in_dialects import LOAN, TOOLS, read, write

WITH_SUB_AGENTS = ("openai_agents_spans.json", "smolagents_otlp.json")


@pytest.fixture(autouse=True)
def keep_the_process(monkeypatch):
    monkeypatch.setattr("nextmove.cli.log_to_stderr", lambda: None)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)


@pytest.fixture
def inspect(capsys):
    def run(*arguments):
        main(["inspect", *map(str, arguments)])
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in arguments else out

    return run


@pytest.fixture
def loans(tmp_path):
    records = [{"id": name, "task_id": name, "messages": form.chat(LOAN), "tools": TOOLS[:1]} for name in "abcdef"]
    return write(tmp_path / "loans.jsonl", *records, {"id": 7, "reward": "0", "messages": form.chat(LOAN[:2])})


def test_every_sample_gives_what_is_expected(inspect, shared_data):
    cases = [
        (file.with_name(name), each)
        for file in shared_data.glob("log-samples/*/expected.json")
        for name, each in json.loads(file.read_text()).items()
    ]
    assert len(cases) > 25
    for file, expected in cases:
        report = inspect(file, "--json")
        calls = [episode["tool_calls"] for episode in report["episodes"]]
        turns = [[[call.tool for call in turn.calls] for turn in each.turns() if turn.calls] for each in read(file)[0]]
        if file.name in WITH_SUB_AGENTS:
            assert Counter(tuple(turn) for each in turns for turn in each) == Counter(
                map(tuple, *expected["tool_calls_by_turn"])
            )
            assert Counter(name for each in calls for name in each) == Counter(*expected["tool_calls"])
        else:
            assert (calls, turns) == (expected["tool_calls"], expected.get("tool_calls_by_turn", [])), file
        assert [each["reward"] for each in report["episodes"]] == expected.get("rewards", [None] * len(calls))
        for key, flag in (("tools", "name"), ("read_only", "read_only"), ("destructive_after_defaults", "destructive")):
            assert [tool["name"] for tool in report["tool_lists"] if tool[flag]] == expected.get(key, [])


def test_the_json(inspect, loans):
    report = inspect(loans, "--json")
    assert report["episodes"][-2:] == [
        {"id": "f", "task_id": "f", "reward": None, "tool_calls": ["find", "find", "renew"]},
        {"id": "7", "task_id": LOAN[1][1], "reward": 0, "tool_calls": []},
    ]
    assert (report["tasks"], report["decisions"], report["enough_to_train"]) == (7, 30, True)
    assert (report["outcomes"], report["not_in_catalog"]) == ({"successful": 0, "failed": 1, "unknown": 6}, ["renew"])


def test_the_summary(inspect, loans):
    lines = [" ".join(line.split()) for line in inspect(loans).splitlines()]
    assert {"Format OpenAI Chat (7)", "Episodes 7", "find 12", "renew 6 not in the catalog"} <= set(lines)
    assert "Episodes with no call or reply after a user message: 1 (first: 7)" in lines
    assert lines[-1].startswith("Enough to train on. Tasks with a successful episode: 6;")


def test_one_episode(inspect, loans):
    shown = inspect(loans, "--show", "b")
    assert '[decision 2, same turn] call find {"title":"Ulysses"}\n    Error: lost\n\naside\n    Looking.' in shown
    assert "Tools: find, renew" in shown
    assert len(inspect(loans, "--show", "b", "--json")["decisions"]) == 5
    with pytest.raises(SystemExit, match=r"No episode has the id 'z'\. The first are 'a'"):
        inspect(loans, "--show", "z")


def test_one_episode_has_the_tools_that_training_gives_it(inspect, tmp_path):
    log = write(
        tmp_path / "log.jsonl", {"id": "a", "messages": form.chat(LOAN[:2])}, {"id": "b", "messages": form.chat(LOAN)}
    )
    assert (
        inspect(log, "--show", "a", "--json")["tools"] == [tool.name for tool in next(iter_episodes([log])).tools] != []
    )


def test_text_stays_text(inspect, tmp_path):
    trick = "[red]\x1b[2J\x9b\r\u202e"
    conversation = [("user", trick), ("calls", trick, [(trick + "\n", {}, trick)])]
    log = write(tmp_path / "log", {"id": trick, "messages": form.chat(conversation), "tools": TOOLS})
    with pytest.raises(SystemExit) as refusal:
        inspect(write(tmp_path / trick, {"a": 1}))
    for text in (inspect(log), inspect(log, "--show", trick), str(refusal.value)):
        assert r"[red]\x1b[2J\x9b\r\u202e" in text
        assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"trace_id": "t", "span_id": "s", "attributes": {"gen_ai.operation.name": "chat"}}, "Turn on content capture"),
        ({"input": "2 + 2", "output": "4"}, "line 1: .* 'input', 'output'.* in the formats anthropic, atif"),
    ],
)
def test_logs_that_give_nothing_say_why(inspect, tmp_path, capsys, record, message):
    with pytest.raises(SystemExit, match=message):
        inspect(write(tmp_path / "log", record), "--json")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "sheet",
    [
        "id,reward\na,1\nb,0\nz,1\n7,1\n",
        "\ufeffOutcomes, May;\r\n\r\nEpisode ID;Note;Success\r\nA;x, y;TRUE\r\nb;;0,0\r\nz;;yes\r\nc;;\r\n7;;1,0\r\n",
        '{"id": "a", "reward": true}\n{"ID": "b", "Reward": "0"}\n{"id": "z", "reward": 1}\n{"id": 7, "reward": 1.0}',
    ],
)
def test_outcomes_are_joined_by_id(inspect, loans, tmp_path, sheet):
    (tmp_path / "outcomes.csv").write_text(sheet, newline="")
    report = inspect(tmp_path, "--outcomes", tmp_path / "outcomes.csv", "--json")
    assert [episode["reward"] for episode in report["episodes"]] == [1, 0, None, None, None, None, 1]
    assert report["unmatched_outcomes"] == ["z"]
    assert [note["count"] for note in report["skipped"] if "outcomes" in note["what"]] == [4, 1]


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("id,reward\na,1\na,0\n", "line 3: 'a' has another reward"),
        ("id,reward\na,maybe\n", "line 2: the reward 'maybe'"),
        ("id,score,passed\na,1,0\n", r"more than one id or reward column \(id, score, passed\)"),
        ("a,1\n", "Head them `id` and `reward`"),
        ("id,reward\n,1\n", "line 2: the outcome has no id"),
        ('{"id": "a", "reward": 1}\n{"reward": 1}', "line 2: an outcome needs one `id`"),
        ('{"id": "a" "reward": 1}\n{"id": "b", "reward": 1}', "line 1: not valid JSON"),
    ],
)
def test_ambiguous_outcomes(inspect, loans, tmp_path, sheet, message):
    (tmp_path / "outcomes").write_text(sheet)
    with pytest.raises(SystemExit, match=message):
        inspect(loans, "--outcomes", tmp_path / "outcomes")


def test_several_tool_files_and_prefixed_names(inspect, tmp_path):
    names = ("mcp__jira__search", "github_merge", "status", "set_status", "close")
    log = write(tmp_path / "log", {"messages": form.chat([LOAN[1], ("calls", "", [(name, {}, "") for name in names])])})
    reads = {"annotations": {"readOnlyHint": True}}
    github = write(
        tmp_path / "github.json",
        {"result": {"tools": [{"name": "search"}, {"name": "merge", "description": "Merge."}]}},
    )
    jira = write(
        tmp_path / "jira.json", [{"name": "search", "input_schema": form.SCHEMA} | reads, {"name": "status"} | reads]
    )
    other = write(tmp_path / "other.json", [{"type": "function", "function": {"name": "mcp__x__close"}}])
    report = inspect(log, "--tools", github, "--tools", jira, "--tools", other, "--json")
    assert report["not_in_catalog"] == ["set_status"]
    [episode] = iter_episodes([log], [github, jira, other])
    assert {tool.name: tool.read_only for tool in episode.tools} == dict(
        zip(names, (True, False, True, False, False), strict=True)
    )
    assert episode.tools[1] == Tool("github_merge", "Merge.")
    assert Given(jira).over([Tool(names[0])]) == (Tool(names[0], "", form.SCHEMA, read_only=True),)


@pytest.mark.parametrize("logged", [True, False])
@pytest.mark.parametrize("given", [True, False, None])
def test_tools_override_a_logs_hint_either_way(inspect, tmp_path, logged, given):
    log = write(
        tmp_path / "log",
        {"messages": form.chat(LOAN), "tools": [{"name": "find", "annotations": {"readOnlyHint": logged}}]},
    )
    tools = write(tmp_path / "tools", {"name": "find", "annotations": {} if given is None else {"readOnlyHint": given}})
    [episode] = iter_episodes([log], tools)
    shown = inspect(log, "--tools", tools, "--json")["tools"][0]
    assert episode.tools[0].read_only == shown["read_only"] == (logged if given is None else given)


@pytest.mark.slow
def test_every_command_that_takes_logs_takes_the_same_flags(own_folder, loans, tmp_path, monkeypatch):
    """Each stops where it would start on the episodes, so no model is trained or run."""

    class ReachedError(Exception):
        pass

    def stop(logs, *_):
        raise ReachedError([(episode.successful, [tool.description for tool in episode.tools]) for episode in logs])

    for step in ("train._train_on_logs", "calibrate.progress", "evaluate.run.progress"):
        monkeypatch.setattr(f"nextmove.{step}", stop)
    loans.write_text("oops\n" + loans.read_text())
    flags = ["--format", "openai-chat", "--skip-bad", "--outcomes", write(tmp_path / "o", {"id": "a", "reward": 0})]
    for name in ("find", "renew"):
        flags += ["--tools", write(tmp_path / name, {"name": name, "description": name.upper()})]
    for command in (["train", "--out", tmp_path / "new"], ["calibrate", own_folder], ["evaluate", own_folder]):
        with pytest.raises(ReachedError) as reached:
            main([*map(str, [*command, loans, *flags, "--device", "cpu"])])
        assert reached.value.args[0][:2] == [(False, ["FIND", "RENEW"]), (True, ["FIND", "RENEW"])]


def test_train_takes_episodes_records_or_a_dataset(loans, tmp_path, monkeypatch):
    monkeypatch.setattr("nextmove.train._train_on_logs", lambda logs, *_: [episode.events for episode in logs])
    episodes = [*iter_episodes([loans])]
    records = [{"task_id": name, "conversations": form.hermes(LOAN)} for name in "abcdef"]
    for number, sources in enumerate((loans, episodes, iter(episodes), records, Dataset.from_list(records))):
        assert train(sources, tmp_path / str(number), Settings(device="cpu"))[:6] == [form.EXPECTED.events] * 6


def test_a_model_answers_alike_in_every_dialect(model):
    answers = [model.ask(writer(LOAN[:4]), agent_questions({"find": None, "renew": None})) for writer in form.WRITERS]
    assert answers == answers[:1] * len(answers)


def test_labelled_rows_are_described(inspect, tmp_path):
    (rows := tmp_path / "rows.csv").write_text("text;label\nLost card;card\nNew card;card\nFees?;fees\n")
    assert "Labelled rows  3 in" in inspect(rows)
    [lesson] = inspect(rows, "--json")["labelled"]
    assert (lesson["rows"], lesson["labels"]) == (3, {"card": 2, "fees": 1})


def test_a_greeting_names_no_task_and_no_reward_is_unknown(inspect, tmp_path, caplog):
    def run(number):
        asked = [("user", f"Renew loan {number}."), ("calls", "", [("renew", {"loan": number}, "ok")])]
        return {"id": number, "messages": form.chat([("user", "Hi"), ("reply", "Hello!"), *asked])}

    log = write(tmp_path / "log.jsonl", *map(run, range(150)))
    report, text = inspect(log, "--json"), inspect(log)
    assert (report["tasks"], report["tasks_named_by"]) == (150, {"request": 150})
    with caplog.at_level("INFO"):
        next(iter_episodes([log]))
    for said in (text, caplog.text):
        assert ("told apart by what the user asked" in said, "unknown" in said) == (True, True)
        assert "150 successful" not in said


def test_a_reader_that_leaves_is_no_error(tmp_path):
    log = write(tmp_path / "log.jsonl", *({"id": "x" * 999 + str(n), "messages": form.chat(LOAN)} for n in range(200)))
    command = [sys.executable, "-m", "nextmove", "inspect", log, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
