import gzip
import json
import re
from contextlib import suppress
from copy import deepcopy

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from nextmove.conversation.json_values import MOST_LEVELS
from nextmove.conversation.states import read_state
from nextmove.data.files import json_files, records
from nextmove.data.files import parquet as columns
from nextmove.errors import NextmoveError
from tests.data import test_containers as spans
from tests.support import in_dialects as form
from tests.support.in_dialects import LOAN, WRITERS, calls_to_model, is_the_loan, read, write

quick = settings(derandomize=True, database=None, deadline=None, max_examples=300)
SKIPPED = "broken records skipped"
A, B, C = ({"id": name, "messages": form.chat(LOAN)} for name in "ABC")


def saved(tmp_path, content):
    (path := tmp_path / "log.jsonl").write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def ids(path, **options):
    episodes, skipped = read(path, **options)
    return "".join(episode.id for episode in episodes), skipped


def test_untidy_files_give_what_a_clean_one_does(tmp_path):
    rows = [{"conversations": form.hermes(LOAN), "reward": reward} for reward in (True, "1", 1.0)]
    clean = read(write(tmp_path / "clean.jsonl", *(row | {"reward": 1} for row in rows)))
    windows = "\ufeff\r\n" + "\r\n\r\n".join(map(json.dumps, rows))
    for content in (
        windows,
        "\ufeff" + json.dumps(rows, indent=2).replace("\n", "\r\n"),
        gzip.compress(windows.encode()),
    ):
        assert read(saved(tmp_path, content)) == clean
    assert [episode.id for episode in clean[0]] == ["1", "2", "3"]


@pytest.mark.parametrize(
    "bad",
    [
        '{"id": "B", "messages": [',
        "oops",
        '{"a": 1}',
        "7",
        '{"messages": [{"role": "bard"}]}',
        '{"messages": [], "reward": "good"}',
    ],
)
@pytest.mark.parametrize("place", [0, 1])
def test_a_broken_line_is_named_or_skipped(tmp_path, bad, place):
    lines = [json.dumps(A), json.dumps(C)]
    path = saved(tmp_path, "\n".join([*lines[:place], bad, *lines[place:]]))
    with pytest.raises(NextmoveError, match=rf"^{re.escape(str(path))}, line {place + 1}: "):
        read(path)
    assert ids(path, skip_bad=True) == ("AC", {SKIPPED: 1})


@pytest.mark.parametrize("chunk", [5, 1 << 16])
def test_a_broken_item_of_an_array_is_skipped(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(json_files, "CHUNK", chunk)
    text = json.dumps([A, B, C], indent=2).replace('"B"', "B")
    with pytest.raises(NextmoveError, match=f"line {text[: text.index('B,')].count(chr(10)) + 1}: not valid JSON"):
        read(saved(tmp_path, text))
    assert ids(saved(tmp_path, text), skip_bad=True) == ("AC", {SKIPPED: 1})
    on_one_line = ids(saved(tmp_path, text.replace("\n", "")), skip_bad=True)
    assert on_one_line == ("A", {SKIPPED: 1, "files used only up to where they are cut off": 1})


def test_a_broken_row_or_span_is_named_by_its_own_line(tmp_path):
    rows = form.claude_code(LOAN)
    nameless = rows[5] | {"uuid": "x", "message": {"role": "assistant", "content": [{"type": "tool_use"}]}}
    calls = [spans.span(n + 1, spans.genai(*call)) for n, call in enumerate(calls_to_model(LOAN, form.otel))]
    cut = spans.span(9, calls[0]["attributes"] | {"gen_ai.input.messages": '[{"role": "user", "par'})
    for sound, bad in ((rows, nameless), (calls, cut), (calls, spans.span(9, {"gen_ai.input.messages": "Hello."}))):
        path = write(tmp_path / "log.jsonl", *sound[:3], bad, *sound[3:])
        with pytest.raises(NextmoveError, match="line 4: "):
            read(path)
        episodes, skipped = read(path, skip_bad=True)
        assert is_the_loan(episodes)
        assert skipped == {SKIPPED: 1}


@pytest.mark.parametrize("template", ["{}\n", "[{}]"])
def test_the_limits_on_nesting_and_size(tmp_path, monkeypatch, template):
    def log(extra):
        return saved(tmp_path, template.format(json.dumps(A)[:-1] + f', "extra": {extra}}}'))

    assert ids(log("[" * (MOST_LEVELS - 1) + "1" + "]" * (MOST_LEVELS - 1))) == ("A", {})
    for depth in (MOST_LEVELS, 100_000):
        with pytest.raises(NextmoveError, match=f"line 1: .*deeper than the limit of {MOST_LEVELS}"):
            read(log("[" * depth + "1" + "]" * depth))
    monkeypatch.setattr(json_files, "MOST_BYTES", 100_000)
    with pytest.raises(NextmoveError, match="line 1: the record is larger than the limit"):
        read(log(json.dumps("x" * 400_000)))


@pytest.mark.parametrize("start", [b"", b"[", b'{"a": "', json.dumps(A).encode() + b"\n"])
@pytest.mark.parametrize("filler", [b" ", b"\n"])
def test_a_compression_bomb_is_refused(tmp_path, monkeypatch, start, filler):
    monkeypatch.setattr(records, "FREE_EXPANSION", 1 << 20)
    bomb = saved(tmp_path, gzip.compress(start) + gzip.compress(filler * (1 << 22)) * 1000)
    for skip_bad in (False, True):
        with pytest.raises(NextmoveError, match=r"limit of 500 times its size|not valid JSON"):
            read(bomb, skip_bad=skip_bad)


def test_a_table_keeps_to_the_limits(tmp_path, monkeypatch):
    parquet.write_table(pa.table({"messages": [" " * 4_000_000]}), path := tmp_path / "log", compression="zstd")
    monkeypatch.setattr(columns, "MOST_BYTES", 1 << 20)
    with pytest.raises(NextmoveError, match="row 1: the record is larger"):
        read(path)
    monkeypatch.setattr(records, "FREE_EXPANSION", 1 << 20)
    with pytest.raises(NextmoveError, match="500 times its size"):
        read(path)


def sound_logs():
    yield from ([{"messages": writer(LOAN), "tools": form.TOOLS, "reward": 1}] for writer in WRITERS)
    yield from (writer(LOAN) for writer in (form.claude_code, form.codex, form.agents_sdk, form.vercel_ui))
    yield [{"schema_version": "ATIF-v1.8", "agent": {"tool_definitions": form.TOOLS}, "steps": form.atif(LOAN)}]
    yield [{"info": {"environment_info": {}}, "simulations": [{"messages": form.tau2(LOAN), "reward_info": {}}]}]
    yield [{"messages": asked, "choices": [{"message": answer}]} for asked, [answer] in calls_to_model(LOAN)]
    responses = enumerate(calls_to_model(LOAN, form.responses))
    yield [
        {"input": asked[-2:], "previous_response_id": n - 1, "response": {"id": n, "output": out}}
        for n, (asked, out) in responses
    ]
    for writer, attributes in (
        (form.otel, lambda *call: spans.genai(*call, list)),
        (form.openinference, spans.in_openinference),
    ):
        flat = [
            spans.span(n, attributes(*call), parent_span_id="s0") for n, call in enumerate(calls_to_model(LOAN, writer))
        ]
        yield from (flat, [spans.otlp(flat)])
    rows = [
        {"id": n, "type": "GENERATION", "input": a, "output": b}
        for n, (a, b) in enumerate(calls_to_model(LOAN, form.vercel))
    ]
    yield [{"trace": {"id": "t", "scores": [{"name": "reward", "value": 1}]}, "observations": rows}]


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(inner)


SOUND = [*sound_logs()]
ODD = [
    None,
    True,
    0,
    -1.5,
    10**400,
    "",
    "x",
    "[",
    "tool",
    "assistant",
    "text",
    [],
    [None],
    [[]],
    ["x"],
    [{}],
    {},
    {"type": []},
]


def damaged(rng):
    log = deepcopy(rng.choice(SOUND))
    for _ in range(rng.randint(1, 3)):
        holder, key = rng.choice(found := [*places(log)] or [([0], 0)])
        other, other_key = rng.choice(found)
        if (way := rng.randrange(4)) == 0:
            del holder[key]
        else:
            holder[key] = deepcopy(other[other_key] if way == 1 else rng.choice(ODD))
    return log


def check(*sources):
    for skip_bad in (False, True):
        with suppress(NextmoveError):
            for episode in read(*sources, skip_bad=skip_bad)[0]:
                texts = (episode.id, episode.task, *(field for event in episode.events for field in event))
                assert all(isinstance(text, str) for text in texts)
                assert all(episode.events[each.position].kind in ("call", "reply") for each in episode.decisions())


@quick
@given(st.randoms(use_true_random=True))
def test_damaged_records_give_episodes_or_our_own_error(rng):
    log = [record for record in damaged(rng) if not isinstance(record, str)]  # a text would be a path
    check(*log)
    for state in (log, *log[:1]):
        assert all(isinstance(field, str) for event in read_state(state).events for field in event)


@quick
@given(st.randoms(use_true_random=True))
def test_damaged_bytes_give_episodes_or_our_own_error(tmp_path_factory, rng):
    log = rng.choice(SOUND)
    text = rng.choice([json.dumps(log, indent=rng.choice([None, 1])), "\n".join(map(json.dumps, log))]).encode()
    content = rng.choice([bytes, gzip.compress])(text)
    start = rng.randrange(len(content))
    content = (
        content[:start]
        + rng.choice([b"", b"\xff", b'"', b"]", b"\n", b"\\ud83d"])
        + content[start + rng.choice([0, 1, 99, 10**6]) :]
    )
    check(saved(tmp_path_factory.getbasetemp(), content))


@pytest.mark.parametrize("layout", ["{0}\n{1}\n{2}\n", "[{0},{1},{2}]", "[\n{0},\n{1},\n{2}\n]"])
def test_a_bad_byte_spoils_only_its_record(tmp_path, layout):
    records = (json.dumps({"id": name, "messages": [{"role": "user", "content": f"caf{name}"}]}) for name in "ABC")
    path = tmp_path / "log.json"
    path.write_bytes(layout.format(*records).encode().replace(b"cafB", b"caf\xe9"))
    episodes, skipped = read(path, skip_bad=True)
    assert ([episode.id for episode in episodes], skipped) == (["A", "C"], {"broken records skipped": 1})
    with pytest.raises(NextmoveError, match=r"not valid JSON in UTF-8 \(the byte 0xe9"):
        read(path)
