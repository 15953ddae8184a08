import gzip
import json
import re
import subprocess
import sys
import tempfile
import tracemalloc
from codecs import BOM_UTF8

import pytest

from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.data.files import json_files
from nextmove.data.files.containers import read_records
from nextmove.data.logs import iter_episodes, read_logs
from nextmove.errors import NextmoveError


def record(name, tool="a", **fields):
    call = {"id": "1", "function": {"name": tool, "arguments": '{"x": 1}'}}
    messages = [
        {"role": "user", "content": "café"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "A"},
        {"role": "assistant", "content": "Done."},
    ]
    return {"id": name, "task_id": name, "messages": messages, "tools": [{"name": "a"}], **fields}


def encode(value, indent=None):
    return json.dumps(value, indent=indent, ensure_ascii=False).encode()


def lines(*records):
    return b"".join(encode(record) + b"\n" for record in records)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def ids(*paths):
    return [episode.id for episode in iter_episodes(paths)]


A, B, C = record("A", trace=10**25), record("B", reward=1.0), record("C")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "content",
    [
        pytest.param(lines(A, B), id="lines"),
        pytest.param(lines(A, B).strip(), id="no last newline"),
        pytest.param(BOM_UTF8 + b"\r\n" + lines(A, B).replace(b"\n", b"\r\n \r\n"), id="windows"),
        pytest.param(BOM_UTF8 + lines(A) + BOM_UTF8 + lines(B), id="joined"),
        pytest.param(encode([A, B]), id="array"),
        pytest.param(BOM_UTF8 + b"\n" + encode([A, B], 2), id="pretty array"),
        pytest.param(encode(A, 2) + b"\n" + encode(B, 2), id="pretty objects"),
    ],
)
def test_every_container_gives_the_same_episodes(tmp_path, caplog, content, pack):
    episodes = list(iter_episodes([write(tmp_path / "log.jsonl", pack(content))]))
    events = (Event("user", "café"), Event("call", "A", "a", '{"x":1}'), Event("reply", "Done."))
    assert [(episode.id, episode.events) for episode in episodes] == [("A", events), ("B", events)]
    assert not caplog.messages


def test_a_large_array_is_streamed(tmp_path):
    path = write(tmp_path / "log.json", encode([record("A", note="x" * 20_000)] * 300))
    tracemalloc.start()
    count = sum(1 for _ in read_records(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300
    assert peak < path.stat().st_size / 5


def test_folders_are_walked_in_order_and_other_files_counted(tmp_path, caplog):
    first = write(tmp_path / "a" / "run.json", encode(A, 2))
    write(tmp_path / "b.jsonl.gz", gzip.compress(lines(B)))
    catalog = write(tmp_path / "tools.json", encode([{"name": "a"}]))
    write(tmp_path / "config.json", b'{"seed": 1}')
    write(tmp_path / "LICENSE", b"MIT")
    write(tmp_path / "._b.jsonl", b"\x00\x05")
    assert ids(tmp_path, first, tmp_path / "a" / ".." / "b.jsonl.gz", catalog) == ["A", "B"]
    assert caplog.messages == [f"Files skipped because they are not logs: 4 (first: {tmp_path / '._b.jsonl'})"]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(lines(A, B, C)[:-20], id="line"),
        pytest.param(lines(A, B, C)[:-20] + b"\n\n", id="line and newline"),
        pytest.param(lines(A, B, C).rpartition(b"\xa9")[0], id="inside a character"),
        pytest.param(encode([A, B, C])[:-20], id="array"),
        pytest.param(gzip.compress(lines(A, B, C), 0)[:-30], id="gzip"),
        pytest.param(gzip.compress(encode([A, B, C]), 0)[:-30], id="gzipped array"),
    ],
)
def test_a_cut_off_log_is_used_with_a_warning(tmp_path, caplog, content):
    assert ids(write(tmp_path / "log.jsonl", content)) == ["A", "B"]
    assert len(caplog.messages) == 1
    assert "cut off: 1" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines(A, B)[:-20] + b"\n" + lines(C), "line 2: not valid JSON"),
        (lines(A)[:20] + b" oops\n" + lines(B), "line 1: not valid JSON"),
        (lines(A) + b"\n{'a': 1}", "line 3: not valid JSON"),
        (b"[\n" + encode(A) + b",\n{oops}]", "line 3: not valid JSON"),
        (lines(A, record("B", reward=float("nan"))), "line 2: not valid JSON in UTF-8 (NaN is not"),
        (lines(record("A", reward=float("nan"))), "line 1: not valid JSON in UTF-8 (NaN is not"),
        (lines(A) + b'{"messages": ' + b"[" * 50_000 + b"]" * 50_000 + b"}", "line 2: not valid JSON in UTF-8 (nested"),
        (encode([record("A", reward=float("nan"))], 2), "line 38: not valid JSON in UTF-8 (NaN is not"),
        (lines(A).decode().encode("cp1252"), "save it as UTF-8"),
        (b"\x1f\x8b" + lines(A), "gzip stream is damaged"),
        (lines(A, {"turns": []}), "line 2: the record has no `messages`"),
        (lines({"name": "span", "attributes": {}}), "line 1: the record has no `messages`"),
        (lines({"input": [], "tools": [{"name": "a"}]}), "line 1: the record has no `messages`"),
        (encode([A, record("B", reward="yes")]), "line 1 (end of record 2): the reward 'yes'"),
        (lines(record("A", reward=0)), "no decisions"),
        (b"", "no decisions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_logs_name_the_place(tmp_path, content, message):
    path = write(tmp_path / "log.jsonl", content)
    with pytest.raises(NextmoveError, match=rf"^{re.escape(str(path))}.*{re.escape(message)}"), read_logs([path]):
        pass


def test_a_missing_path(tmp_path):
    with pytest.raises(NextmoveError, match="absent: no such file"):
        ids(tmp_path / "absent")


def test_a_log_in_a_folder_is_not_skipped_for_its_first_record(tmp_path):
    write(tmp_path / "log.jsonl", lines({"run": 1}, A))
    with pytest.raises(NextmoveError, match="line 1: the record has no `messages`"):
        ids(tmp_path)


def test_logs_live_on_disk_until_the_context_ends(tmp_path, monkeypatch, capfd):
    path = write(tmp_path / "log.jsonl", lines(A, B, record("C", reward=0), record("D", messages=[])))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with read_logs([path]) as logs:
        assert (len(logs), logs.successful, logs.decisions, logs.tasks) == (4, 3, 4, {"A", "B"})
        assert (logs.files, logs.catalog) == ([path], {"a": Tool("a")})
        assert list(logs) == list(logs) == list(iter_episodes([path]))
        assert list(scratch.glob("nextmove-*/*.arrow"))
    assert not list(scratch.glob("nextmove-*"))
    assert capfd.readouterr().out == ""


def test_a_given_catalog_describes_listed_tools_and_stands_in_for_missing_lists(tmp_path, caplog):
    given = [{"name": "a", "description": "A.", "annotations": {"readOnlyHint": True}}, {"name": "b"}]
    path = write(tmp_path / "log.jsonl", lines(A, record("B", tools=None), record("C", "c"), record("D", "b")))
    a, b = Tool("a", "A.", read_only=True), Tool("b")
    c = Tool("c", parameters={"type": "object", "properties": {"x": {}}})
    with read_logs([path], write(tmp_path / "tools.json", encode(given))) as logs:
        assert [episode.tools for episode in logs] == [(a,), (a, b), (a, c), (a, b)]
        assert logs.catalog == {"a": a, "b": b, "c": c}
    assert caplog.messages == ["Called tools added to an episode's catalog that lacked them: 2 (first: c in C)"]


def test_a_catalog_is_inferred_from_all_the_calls(tmp_path, caplog):
    path = write(tmp_path / "log.jsonl", lines(record("A", tools=None), record("B", "b", tools=None)))
    schema = {"type": "object", "properties": {"x": {}}}
    assert [episode.tools for episode in iter_episodes([path])] == [(Tool("a", "", schema), Tool("b", "", schema))] * 2
    assert "inferred 2 tools" in caplog.text


def test_jsonl_and_states_need_only_the_standard_library(tmp_path):
    code = """
import pathlib, sys
sys.modules.update(datasets=None, ijson=None, orjson=None)
from nextmove.data.logs import iter_episodes
from nextmove.conversation.states import chat_state, read_state
from nextmove.data.synthetic import write_synthetic_log
write_synthetic_log(path := pathlib.Path(sys.argv[1]), tasks=1, seed=0)
assert [read_state(chat_state(run.events)).events == run.events for run in iter_episodes([path])] == [True, True]
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "log.jsonl"], check=True)


@pytest.mark.parametrize("chunk", [1, 7, 1 << 16])
@pytest.mark.parametrize("form", ["{0}\n", "[{0}]", '{0}\n{{"id": "\\ude00", "mess'])
def test_half_an_emoji_is_read(tmp_path, monkeypatch, form, chunk):
    monkeypatch.setattr(json_files, "CHUNK", chunk)
    call = {"function": {"name": "a", "arguments": json.dumps({"x": "\ud83d"})}}
    messages = [{"role": "user", "content": "\ude00 😀 \\ud83d \ud83dé"}, {"role": "assistant", "tool_calls": [call]}]
    with read_logs([write(tmp_path / "log.json", form.format(json.dumps({"messages": messages})).encode())]) as logs:
        [(user, called)] = [episode.events for episode in logs]
    assert (user.text, called.arguments) == ("\ufffd 😀 \\ud83d \ufffdé", '{"x":"\ufffd"}')


@pytest.mark.parametrize("listed", [None, [{"name": REPLY}, {"name": "a"}]])
def test_the_reply_tool_is_in_no_catalog(tmp_path, caplog, listed):
    write(tmp_path / "log.jsonl", lines(record("A", tools=listed), record("B", REPLY, tools=listed)))
    write(tmp_path / "tools.json", encode([{"name": REPLY}, {"name": "a"}]))
    for given in (None, tmp_path / "tools.json"):
        with read_logs([tmp_path / "log.jsonl", tmp_path / "tools.json"], given) as logs:
            assert {*logs.catalog, *(tool.name for episode in logs for tool in episode.tools)} == {"a"}
    assert "match no call" not in caplog.text


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("retail/train", (1073, 664, 74, 8691)),
        ("airline/train", (504, 247, 29, 2537)),
        ("telecom/train", (127, 79, 57, 1117)),
        ("agentdojo/train", (1606, 919, 73, 3981)),
    ],
)
def test_real_logs_give_their_published_counts(name, counts, trajectories):
    with read_logs([trajectories / f"{name}.jsonl.gz"]) as logs:
        assert (len(logs), logs.successful, len(logs.tasks), logs.decisions) == counts
