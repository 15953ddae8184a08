"""Containers combine freely with dialects."""

import gzip
import json
import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest
from datasets import Dataset, DatasetDict
from pyarrow import parquet

from nextmove.conversation.events import REPLY
from nextmove.data.assembly import grouping, joining
from nextmove.data.logs import iter_episodes, read_logs
from nextmove.data.reading import Pass
from nextmove.errors import NextmoveError
from nextmove.labelled.rows import separate
from tests.support import in_dialects as form
from tests.support.in_dialects import EXPECTED, LOAN, TOOLS, actions, calls_to_model, is_the_loan, read, write

PER_CALL = (form.chat, form.anthropic, form.responses, form.langchain_flat, form.otel, form.vercel, form.pydantic_ai)
each_per_call = pytest.mark.parametrize("writer", PER_CALL, ids=lambda writer: writer.__name__)
NO_CONTENT = "model calls skipped because their spans hold no messages"


def typed(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [*map(typed, value)]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": typed(value)} for key, value in attributes.items()]


def otlp(spans):
    listed = [
        {"traceId": s["trace_id"], "spanId": s["span_id"], "startTimeUnixNano": str(s["start_time"]), "name": "chat"}
        | {"attributes": pairs(s["attributes"])}
        for s in spans
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": listed}]}]}


def span(number, attributes, trace="t", **fields):
    return {
        "trace_id": trace,
        "span_id": f"s{number}",
        "name": "n",
        "start_time": number,
        "attributes": attributes,
    } | fields


def genai(asked, answer, encode=json.dumps):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": encode(asked),
        "gen_ai.output.messages": encode(answer),
    }


def flat(prefix, rows):
    return {f"{prefix}.{number}.{key}": value for number, row in enumerate(rows) for key, value in row.items()}


def in_openinference(asked, answer):
    return {"openinference.span.kind": "LLM"} | flat("llm.input_messages", asked) | flat("llm.output_messages", answer)


def indexed(asked, answer):
    old = flat("gen_ai.prompt", asked) | flat("gen_ai.completion", answer)
    return {key.replace("message.", "").replace("tool_call.", "").replace("function.", ""): v for key, v in old.items()}


def telemetry(asked, answer):
    parts = answer[0]["content"]
    calls = json.dumps([part for part in parts if part["type"] == "tool-call"])
    return {
        "ai.prompt.messages": json.dumps(asked),
        "ai.response.text": parts[1]["text"],
        "ai.response.toolCalls": calls,
    }


@pytest.mark.parametrize(
    ("writer", "attributes"),
    [
        (form.otel, genai),
        (form.otel, lambda asked, answer: genai(asked, answer, list)),
        (form.openinference, in_openinference),
        (form.openinference, indexed),
        (form.vercel, telemetry),
    ],
)
def test_spans_in_any_order_and_in_any_container(tmp_path, writer, attributes):
    spans = [span(9 + number, attributes(*call)) for number, call in enumerate(calls_to_model(LOAN, writer))][::-1]
    write(tmp_path / "apart" / "1.json", otlp(spans[:2]))
    write(tmp_path / "apart" / "2.json", otlp(spans[1:]))
    for source in (write(tmp_path / "flat.jsonl", *spans), otlp(spans), {"data": spans}, tmp_path / "apart"):
        episodes, skipped = read(source)
        assert is_the_loan(episodes)
        assert (episodes[0].id, skipped) == ("t", {})


def test_messages_as_log_records():
    logs = []
    for number, (asked, [answer]) in enumerate(calls_to_model(LOAN)):
        bodies = [(f"gen_ai.{each['role']}.message", each | {"id": each.get("tool_call_id", "")}) for each in asked]
        for name, body in [*bodies, ("gen_ai.choice", {"message": answer})]:
            place = {"traceId": "t", "spanId": f"s{number}", "timeUnixNano": str(number + 1)}
            logs.append(place | {"eventName": name, "body": {"stringValue": json.dumps(body)}})
    assert is_the_loan(read({"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]})[0])


@each_per_call
def test_platform_exports_and_pairs(tmp_path, writer):
    calls = [*calls_to_model(LOAN, writer)]
    generations = [
        {"id": f"g{n}", "traceId": "t", "type": "GENERATION", "startTime": f"2026-01-01T00:00:0{n}Z"}
        | {"input": json.dumps(json.dumps({"messages": asked, "tools": TOOLS})), "output": json.dumps(answer)}
        for n, (asked, answer) in enumerate(calls)
    ]
    rows = [
        {"span_id": f"g{n}", "root_span_id": "t", "span_attributes": {"type": "llm"}, "metrics": {"start": n + 0.5}}
        | {"input": asked, "output": answer, "metadata": {"tools": TOOLS}}
        for n, (asked, answer) in enumerate(calls)
    ]
    paired = [{"request": {"messages": asked, "tools": TOOLS}, "response": answer} for asked, answer in calls]
    for records in ([{"trace": {"id": "t"}, "observations": generations[::-1]}], generations, rows[::-1], paired):
        episodes, skipped = read(write(tmp_path / "export.jsonl", *records))
        assert is_the_loan(episodes)
        assert ([tool.name for tool in episodes[0].tools], skipped) == (["find", "renew"], {})


@pytest.mark.parametrize(
    "wrap",
    [
        lambda answer: {"choices": [{"index": 0, "message": answer}, {"message": {"role": "assistant"}}]},
        lambda answer: {"response": {"status_code": 200, "body": json.dumps({"choices": [{"message": answer}]})}},
        lambda answer: {"output": [{"index": 0, "message": answer}]},
        lambda answer: {"outputs": {"generations": [[{"text": "", "message": answer}]]}},
        lambda answer: {"output": {key: value for key, value in answer.items() if key != "role"}},
    ],
)
def test_a_response_in_its_wrappers(wrap):
    assert is_the_loan(read(*({"messages": asked} | wrap(answer) for asked, [answer] in calls_to_model(LOAN)))[0])


def test_a_streamed_response_is_counted():
    episodes, skipped = read({"request": {"messages": form.chat(LOAN[:2])}, "response": "data: {}\n\n"})
    assert (actions(episodes), [*skipped.values()]) == ([[]], [1])


def test_only_a_score_that_is_the_outcome_is_a_reward():
    def scored(name):
        attributes = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": 0}
        episodes, skipped = read(span(1, genai(*next(calls_to_model(LOAN, form.otel)))), span(2, attributes))
        return episodes[0].successful, len(skipped)

    assert [scored("Success"), scored("toxicity")] == [(False, 0), (True, 1)]


@pytest.mark.parametrize(
    "record",
    [
        span(1, {"gen_ai.operation.name": "chat"}),
        span(1, {"openinference.span.kind": "LLM", "input.value": "__REDACTED__"}),
        span(
            1,
            genai(
                [{"role": "user", "parts": [{"type": "text"}]}], [{"role": "assistant", "parts": [{"type": "text"}]}]
            ),
        ),
        {"object": "trace.span", "id": "s", "trace_id": "t", "span_data": {"type": "response", "response_id": "r"}},
    ],
)
def test_spans_without_content(record):
    assert read(record) == ([], {NO_CONTENT: 1})


@pytest.mark.parametrize("writer", [form.chat, form.responses, form.hermes, form.atif])
def test_tables(tmp_path, writer):
    other = [("user", "Hi."), ("calls", "", [("greet", {"name": "Ann"}, "ok")])]
    conversations = [writer(LOAN), writer(other)]
    rows = [{"id": number, "reward": 1.0, "messages": json.dumps(each)} for number, each in enumerate(conversations)]
    if writer is not form.responses:  # whose `content` is of two types, which a column cannot be
        rows = [row | {"messages": each} for row, each in zip(rows, conversations, strict=True)]
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "log.bin")
    dataset = Dataset.from_list(rows)
    DatasetDict(train=dataset).save_to_disk(tmp_path / "saved")
    Dataset.load_from_disk(tmp_path / "saved" / "train").select([1, 0]).flatten_indices()  # it leaves a cache
    expected = read(*rows)
    assert is_the_loan(expected[0][:1])
    assert read(tmp_path / "log.bin") == read(tmp_path / "saved") == expected
    assert [found.episode for found in Pass(dataset)] == expected[0]


def test_a_damaged_table(tmp_path):
    (tmp_path / "log.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(NextmoveError, match=r"log\.parquet, row 1: the table is damaged"):
        read(tmp_path / "log.parquet")


def test_the_agents_sdks_store(tmp_path):
    with closing(sqlite3.connect(tmp_path / "sessions.db")) as database, database:
        database.execute("CREATE TABLE agent_messages (id INTEGER PRIMARY KEY, session_id, message_data)")
        database.executemany(
            "INSERT INTO agent_messages VALUES (NULL, :session_id, :message_data)", form.agents_sdk(LOAN)
        )
    assert is_the_loan(read(tmp_path / "sessions.db")[0])


def test_a_folder_of_every_kind_keeps_its_order_and_holds_no_labelled_rows(tmp_path):
    write(tmp_path / "a.jsonl", span(1, genai(*next(calls_to_model(LOAN, form.otel))), trace="first"))
    write(tmp_path / "b.jsonl", *form.claude_code(LOAN))
    record = {"id": "third", "conversations": form.hermes(LOAN), "answers": ["renewed"]}
    (tmp_path / "c.json.gz").write_bytes(gzip.compress(json.dumps(record).encode()))
    write(tmp_path / "d.jsonl", form.pydantic_ai(LOAN[:5]), form.pydantic_ai([("user", "Hi."), ("reply", "Hi.")]))
    assert [episode.id for episode in read(tmp_path)[0]] == [
        "first",
        "s",
        "third",
        *(f"{tmp_path}/d.jsonl:{n}" for n in (1, 2)),
    ]
    assert separate([tmp_path]) == ([tmp_path], [])
    logs = sorted(tmp_path.iterdir())
    question = {"q": {"type": "noul", "instructions": "Is it polite?"}}
    write(
        tmp_path / "rows.jsonl", {"state": {"messages": form.chat(LOAN)}, "questions": question, "answers": {"q": True}}
    )
    left, [lesson] = separate([tmp_path])
    assert (left, len(lesson.rows)) == (logs, 1)
    misnamed = write(tmp_path / "log.csv", record)
    assert separate([misnamed]) == ([misnamed], [])


def test_episodes_and_records_in_memory():
    with read_logs(iter([EXPECTED, {"id": "b", "input": form.responses(LOAN)}])) as logs:
        assert [(episode.id, episode.events) for episode in logs] == [("1", EXPECTED.events), ("b", EXPECTED.events)]
    with pytest.raises(NextmoveError, match="the given episodes, row 1: the record has no `messages`"):
        next(iter_episodes([{"text": "hi"}]))


def test_only_a_window_of_records_waits(monkeypatch):
    monkeypatch.setattr(joining, "WINDOW", 100_000)
    monkeypatch.setattr(grouping, "WINDOW", 100_000)
    given = []

    def records():
        for number in range(50):
            given.append(number)
            conversation = [("user", f"Task {number}."), *LOAN[2:]]
            yield from ({"messages": asked, "response": answer} for asked, answer in calls_to_model(conversation))
            calls = enumerate(calls_to_model(conversation, form.otel))
            yield from (span(100 * number + n + 1, genai(*call), trace=str(number)) for n, call in calls)

    found = iter(Pass(records()))
    first = next(found)
    assert len(given) < 10
    assert actions(each.episode for each in (first, *found)) == [["find", "find", "renew", REPLY, REPLY]] * 100


def test_langfuses_form_of_langchain():
    call = {"id": "1", "function": {"name": "find", "arguments": "{}"}}
    asked = [
        {"role": "user", "content": "Go."},
        {"role": "tool", "content": {"type": "function", "function": TOOLS[0]}},
    ]
    answer = {"role": "assistant", "content": "", "additional_kwargs": {"tool_calls": [call]}}
    [episode], skipped = read(
        {"id": "t", "observations": [{"id": "g", "type": "GENERATION", "input": asked, "output": answer}]}
    )
    assert (actions([episode]), episode.tools[0].description, skipped) == ([["find"]], "To find.", {})


def test_a_history_that_a_limit_on_attributes_cut_is_read_from_the_request():
    asked, answer = [*calls_to_model(LOAN, form.openinference)][-1]
    raw = {"input.value": json.dumps({"messages": form.chat(LOAN[:-1])})}
    assert is_the_loan(read(span(1, in_openinference(asked[:3], answer) | raw))[0])


def test_a_tools_span_answers_the_last_call():
    result = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "c2", "gen_ai.tool.call.result": "No."}
    [episode], _ = read(span(1, genai(*next(calls_to_model(LOAN, form.otel)))), span(2, result, status={"code": 2}))
    assert [event.text for event in episode.events if event.kind == "call"] == ["", "Error: No."]


def test_adks_spans():
    call = {
        "role": "model",
        "parts": [{"text": "Hm.", "thought": True}, {"function_call": {"name": "find", "args": {}}}],
    }
    config = {"system_instruction": "Help.", "tools": [{"function_declarations": TOOLS}]}
    request = {"config": config, "contents": [{"role": "user", "parts": [{"text": "Go."}]}]}
    logged = {"llm_request": json.dumps(request), "llm_response": json.dumps({"content": call})}
    [episode], _ = read(span(1, {f"gcp.vertex.agent.{key}": value for key, value in logged.items()}))
    assert ([event.tool or event.text for event in episode.events], len(episode.tools)) == (["Help.", "Go.", "find"], 2)


def test_what_holds_no_conversation_is_counted(tmp_path):
    assert read(span(1, {"http.method": "GET"})) == ([], {"traces skipped because they hold no call to a model": 1})
    books = write(tmp_path / "books.jsonl", {"type": "summary", "leafUuid": "u"})
    assert read(books) == ([], {"files in which no record holds a message": 1})


def test_a_history_that_is_saved_again_after_each_run(tmp_path):
    history = form.pydantic_ai(LOAN)
    history[2:] = [message | {"conversation_id": "c"} for message in history[2:]]
    assert is_the_loan(read(write(tmp_path / "runs.jsonl", history[:-2], history))[0])


def test_a_trace_without_a_models_span_is_read_from_its_outermost_conversation():
    messages = form.langchain_flat(LOAN)
    graph = {"id": "g", "type": "SPAN", "input": {"messages": messages[:2]}, "output": {"messages": messages}}
    node = graph | {"id": "n", "parentObservationId": "g", "output": None}
    assert is_the_loan(read({"id": "t", "observations": [graph, node]})[0])


def test_vercels_steps_are_read_only_in_place_of_messages():
    steps = [{"content": [{"type": "tool-call", "toolName": "a"}, {"type": "tool-result", "output": 1}]}]
    assert actions(read({"prompt": "Go.", "steps": steps})[0]) == [["a"]]
    assert is_the_loan(read({"messages": form.vercel(LOAN), "steps": steps})[0])
