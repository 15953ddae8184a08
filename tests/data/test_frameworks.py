"""Other versions and variants of the logs in `faults/`, and frameworks that nothing here knows."""

import csv
import json

import pyarrow as pa
import pytest

from nextmove.conversation.events import Event
from nextmove.conversation.states import read_state
from nextmove.data.reading import Pass
from nextmove.labelled.rows import separate
from tests.data.test_faults import FAULTS
from tests.support import in_dialects as form
from tests.support.in_dialects import LOAN, actions, calls_to_model, is_the_loan, read, write

ASK = {"role": "user", "content": "Weather in Oslo and Rome?"}
DONE = {"role": "assistant", "content": "Cold, and warm."}
WEATHER = (
    Event("user", ASK["content"]),
    Event("call", "cold", "weather", '{"city":"Oslo"}'),
    Event("call", "warm", "weather", '{"city":"Rome"}'),
    Event("reply", DONE["content"]),
)
CALLS = [
    {"id": city, "type": "function", "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
    for city in ("Oslo", "Rome")
]
CALLING = {"role": "assistant", "content": None, "tool_calls": CALLS}
RESULTS = [{"role": "tool", "tool_call_id": "Oslo", "content": "cold"}]
RESULTS += [{"role": "tool", "tool_call_id": "Rome", "content": "warm"}]
LOST = "tools that a trace shows to have run, though no call to them was read"
PREFIXES = "episodes that are the start of another, so that their steps count twice"


def sample(name):
    text = (FAULTS / name).read_text(encoding="utf-8")
    return [*map(json.loads, text.splitlines())] if name.endswith(".jsonl") else json.loads(text)


def trace(*steps, name="llm"):
    """A Langfuse trace of (input, output) for the LLM, and (city, result) for the tool."""
    rows = [{"id": "root", "type": "SPAN", "name": "run", "input": {"system": "Help."}}]
    for number, (given, output) in enumerate(steps, 1):
        row = {"id": f"o{number}", "parentObservationId": "root", "startTime": number, "output": output}
        tool = {"type": "TOOL", "name": "weather", "input": {"input": {"city": given}}}
        rows.append(row | (tool if given in ("Oslo", "Rome") else {"type": "GENERATION", "name": name, "input": given}))
    return {"trace": {"id": "t"}, "observations": rows}


def is_the_weather(*records):
    episodes, skipped = read(*records)
    assert ([tuple(e for e in each.events if e.kind not in ("system", "aside")) for each in episodes], skipped) == (
        [WEATHER],
        {},
    )
    return [len(turn.calls) for turn in episodes[0].turns()] == [2, 0]


def blocks(*content):
    return {"role": "assistant", "content": [*content]}


def use(city):
    return {"type": "tool_use", "id": city, "name": "weather", "input": {"city": city}}


def mcp(text):
    return {"content": [{"type": "text", "text": text}]}


ANSWERS = [{"type": "tool_result", "tool_use_id": each["tool_call_id"], "content": each["content"]} for each in RESULTS]


@pytest.mark.parametrize(
    "last", ['{"content":"role"}', None, {"role": "user", "content": ANSWERS}, {"messages": RESULTS}]
)
def test_the_claude_agent_sdks_turns_in_pieces(last):
    pieces = [(ASK, blocks({"type": "text", "text": "Looking."}))]
    pieces += [('{"content":"role"}', blocks(use(city))) for city in ("Oslo", "Rome")]
    logged = trace(*pieces, ("Rome", mcp("warm")), ("Oslo", mcp("cold")), (last, DONE), name="claude.assistant.turn")
    assert is_the_weather(logged)
    [episode], _ = read(logged)
    assert (episode.events[0], episode.events[4]) == (Event("system", "Help."), Event("aside", "Looking."))


def test_the_claude_agent_sdk_with_whole_histories_and_with_a_second_request():
    calling, name = blocks(use("Oslo"), use("Rome")), "claude.assistant.turn"
    steps = [({"messages": [ASK]}, calling), ("Oslo", mcp("cold")), ("Rome", mcp("warm"))]
    steps += [({"messages": [ASK, calling, *RESULTS]}, DONE)]
    assert is_the_weather(trace(*steps, name=name))
    [episode], _ = read(trace(*steps, ({"role": "user", "content": "Thanks."}, DONE), name=name))
    assert episode.events[1:] == (*WEATHER, Event("user", "Thanks."), WEATHER[-1])


@pytest.mark.parametrize(
    "history",
    [
        [ASK, *RESULTS],
        RESULTS,
        [ASK],
        [ASK, {"role": "assistant", "content": "Calling weather"}, {"role": "user", "content": "Got: cold, warm"}],
        [
            ASK,
            *(
                each
                for call, result in zip(CALLS, RESULTS, strict=True)
                for each in (CALLING | {"tool_calls": [call]}, result)
            ),
        ],
    ],
)
def test_a_history_that_loses_its_calls_is_mended_from_the_trace(history):
    assert is_the_weather(trace(([ASK], CALLING), ("Oslo", "cold"), ("Rome", "warm"), (history, DONE)))


def test_a_retry_is_not_taken_for_the_next_step():
    assert actions(read(trace(([ASK], CALLING), ([ASK], DONE)))[0]) == [["weather", "weather"], ["respond_to_user"]]


def test_a_tool_that_ran_without_a_call_is_named(tmp_path):
    prose = {"role": "assistant", "content": "Action: weather", "actions": [{"do": "weather"}]}
    logs = Pass([write(tmp_path / "log.jsonl", trace(([ASK], prose), ("Oslo", "cold")))])
    assert len([*logs]) == 1
    note, unread = logs.notes
    assert "`actions` is not read" in unread.what
    assert (note.what.startswith(LOST), note.first) == (True, f"weather in {tmp_path}/log.jsonl, line 1")
    one = CALLING | {"tool_calls": CALLS[:1]}
    assert read(trace(([ASK], one), ("Oslo", "cold"), ("Rome", "warm")))[1][LOST] == 1


def test_a_response_that_stops_for_a_call_that_is_not_read():
    response = {"choices": [{"finish_reason": "tool_calls", "message": {"role": "assistant", "invocations": CALLS}}]}
    assert [*read({"messages": [ASK], "response": response})[1]] == [
        "messages whose `invocations` is not read",
        "responses that say they stopped to call a tool, though no call was read in them",
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_episodes_that_start_one_another_are_named(tmp_path, order):
    calls = enumerate(calls_to_model(LOAN))
    records = [{"session_id": f"r{n}", "messages": asked, "response": answer} for n, (asked, answer) in calls]
    logs = Pass([write(tmp_path / "log.jsonl", *records[::order])])
    assert len([*logs]) == len(records)
    [note] = logs.notes
    assert (note.what.startswith(PREFIXES), note.times) == (True, len(records) - 1)
    assert note.first.startswith(f"{tmp_path}/log.jsonl, line {1 if order == 1 else 2} starts")
    whole = ({"id": name, "messages": form.chat(LOAN)} for name in "ab")
    assert read(*whole)[1] == {}


def chunks():
    for index, call in enumerate(CALLS):
        text = call["function"]["arguments"]
        for piece in (
            call | {"function": {"name": "weather", "arguments": text[:5]}},
            {"function": {"arguments": text[5:]}},
        ):
            yield {"choices": [{"index": 0, "delta": {"tool_calls": [piece | {"index": index}]}}]}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}


def anthropic_events():
    yield {"type": "message_start", "message": {"role": "assistant", "content": []}}
    for index, call in enumerate(CALLS):
        yield {"type": "content_block_start", "index": index, "content_block": use(call["id"]) | {"input": {}}}
        yield {"type": "content_block_delta", "index": index, "delta": {"partial_json": call["function"]["arguments"]}}
    yield from ({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}, {"type": "message_stop"})


def converse_events():
    yield {"messageStart": {"role": "assistant"}}
    for index, call in enumerate(CALLS):
        start, delta = {"toolUseId": call["id"], "name": "weather"}, {"input": call["function"]["arguments"]}
        yield {"contentBlockStart": {"contentBlockIndex": index, "start": {"toolUse": start}}}
        yield {"contentBlockDelta": {"contentBlockIndex": index, "delta": {"toolUse": delta}}}
    yield {"messageStop": {"stopReason": "tool_use"}}


def gemini_chunks():
    for call in CALLS:
        parts = [{"functionCall": {"name": "weather", "args": {"city": call["id"]}}}]
        yield {"candidates": [{"content": {"role": "model", "parts": parts}}]}


@pytest.mark.parametrize("stream", [chunks, anthropic_events, converse_events, gemini_chunks])
def test_a_streamed_response_is_put_together(stream):
    for response in ([*stream()], "".join(f"data: {json.dumps(event)}\n\n" for event in stream())):
        first = {"request": {"messages": [ASK]}, "response": response}
        assert actions(read(first)[0]) == [["weather", "weather"]]
        assert is_the_weather(first, {"request": {"messages": [ASK, CALLING, *RESULTS]}, "response": DONE})


def test_converse_is_a_state_with_its_tools():
    request = sample("bedrock_converse.json")
    request["messages"][0]["content"] += [{"cachePoint": {"type": "default"}}]
    request["messages"][1]["content"] += [{"reasoningContent": {"reasoningText": {"text": "Hm."}}}]
    request["toolConfig"]["tools"] += [{"cachePoint": {"type": "default"}}]
    state, [episode] = (
        read_state(request | {"inferenceConfig": {"maxTokens": 9}}),
        read(FAULTS / "bedrock_converse.json")[0],
    )
    assert (state.events, state.tools, state.joined, state.partial) == (episode.events, episode.tools, {3}, False)


def test_bedrocks_log_in_cloudwatch_with_failures_and_bodies_kept_apart():
    first, second = sample("bedrock_invocations.jsonl")
    failed = {"schemaType": "ModelInvocationLog", "errorCode": "ThrottlingException"}
    apart = first | {"input": {"inputBodyS3Path": "s3://b/k"}}
    events = [{"timestamp": 1, "message": json.dumps(each)} for each in (first, failed, apart, second)]
    episodes, skipped = read({"events": events})
    assert (episodes[0].events, [*skipped.values()]) == (read(first, second)[0][0].events, [1])
    assert [receipt.usage.prompt for receipt in episodes[0].receipts.values()] == [60, 60]


def test_litellms_failures_embeddings_and_spend_logs():
    payloads = sample("litellm_payloads.jsonl")
    [expected], _ = read(*payloads)
    failed = payloads[1] | {"id": "f", "status": "failure", "response": {}, "error_str": "429"}
    embedding = payloads[0] | {"call_type": "aembedding", "messages": "crate", "response": {"data": []}}
    assert read(payloads[0], failed, embedding, *payloads[1:]) == ([expected], {})
    spent = [
        each
        | {"spend": 0.1, "session_id": each["trace_id"], "messages": "{}"}
        | {"proxy_server_request": {"messages": each["messages"], **each["model_parameters"]}}
        for each in payloads
    ]
    assert read(*spent) == ([expected], {})
    assert read(spent[0] | {"proxy_server_request": {}}) == (
        [],
        {"calls skipped because LiteLLM logged no messages": 1},
    )


def test_langfuses_bulk_export_with_its_traces_and_scores(tmp_path):
    observations = sample("langfuse_bulk_observations.jsonl")
    row = {"project_id": "p1", "timestamp": "2026-09-01 10:00:00"}
    write(tmp_path / "observations" / "1.jsonl", *observations)
    write(
        tmp_path / "traces" / "1.jsonl", row | {"id": "t1", "session_id": "s", "tags": [], "input": json.dumps([ASK])}
    )
    write(
        tmp_path / "scores" / "1.jsonl",
        row | {"id": "c", "trace_id": "t1", "name": "reward", "value": 0, "data_type": "NUMERIC"},
    )
    [episode], skipped = read(tmp_path)
    assert (episode.events, episode.successful, skipped) == (read(*observations)[0][0].events, False, {})


def test_mlflow_in_its_other_shapes():
    logged = sample("mlflow_trace.json")
    [expected], _ = read(logged)
    spans = logged["data"]["spans"]
    older = [
        {key: span[key] for key in ("name", "attributes")}
        | {"context": {"span_id": span["span_id"], "trace_id": "0x1"}, "parent_id": span["parent_span_id"]}
        | {"start_time": span["start_time_unix_nano"]}
        for span in spans
    ]
    row = {"trace_id": "tr-1", "trace": json.dumps(logged), "request": {}, "response": "", "spans": spans}
    assert read({"spans": older}) == read(row) == read(*spans) == read({"traces": [logged]}) == ([expected], {})
    logged["info"]["assessments"] = [{"assessment_name": "success", "feedback": {"value": False}}]
    assert not read(logged)[0][0].successful


def test_langsmiths_runs_nested_and_in_one_project():
    root, *others = sample("langsmith_cli_export.jsonl")
    [expected], _ = read(root, *others)
    assert read(root | {"child_runs": others}) == ([expected], {})
    assert read(*(run | {"session_id": "project"} for run in (root, *others))) == ([expected], {})


def smolagents(*steps):
    said = lambda role, text: {"role": role, "content": [{"type": "text", "text": text}]}  # noqa: E731
    return [ASK, *(said(role, text) for role, text in steps)]


def test_smolagents_parallel_calls_errors_and_code():
    told = "Calling tools:\n" + str(
        [call | {"function": {"name": "weather", "arguments": {"city": call["id"]}}} for call in CALLS]
    )
    ran = [("Oslo", "cold"), ("Rome", "warm")]
    history = smolagents(("tool-call", told), ("tool-response", "Observation:\ncold\nwarm"))
    assert is_the_weather(trace(([ASK], CALLING), *ran, (history, DONE)))

    one = CALLING | {"tool_calls": CALLS[:1]}
    [episode], skipped = read(trace(([ASK], one), (smolagents(("tool-response", "Error:\nNo such city")), DONE)))
    assert (episode.events[1], skipped) == (WEATHER[1]._replace(text="Error:\nNo such city"), {})

    code = "<code>print(weather('Oslo'))"
    told = "Calling tools:\n" + str([{"id": "1", "function": {"name": "python_interpreter", "arguments": code}}])
    history = smolagents(("assistant", f"{code}</code>"), ("tool-call", told), ("tool-response", "Observation:\ncold"))
    [episode], skipped = read(trace(([ASK], DONE | {"content": code}), ran[0], (history, DONE)))
    assert ([event.kind for event in episode.events], skipped) == (["user", "reply"] * 2, {LOST: 1})


def test_agnos_messages_as_python_prints_them():
    def shown(message):
        fields = {key: message.get(key) for key in ("role", "content", "name", "tool_call_id", "tool_calls")}
        return " ".join(f"{key}={value!r}" for key, value in fields.items()) + " metrics=Metrics(timer=<T at 0x1>)"

    assert is_the_loan(read({"messages": [*map(shown, form.chat(LOAN))]})[0])


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"content": json.dumps({"jsonrpc": "2.0", "id": 1, "result": mcp("No.") | {"isError": True}})}, "Error: No."),
        ({"content": {"content": [], "structuredContent": {"a": 1}}}, '{"a":1}'),
        ({"content": [], "structuredContent": {"a": 1}, "isError": False}, '{"a":1}'),
        ({"content": "meta=None content=[] isError=True"}, "Error: meta=None content=[] isError=True"),
        ({"content": [{"type": "file", "name": "a"}]}, '[{"name":"a","type":"file"}]'),
        ({"content": {"type": "text", "length": 3}}, '{"length":3,"type":"text"}'),
        (
            {"content": [*mcp("See")["content"], {"type": "resource_link", "uri": "u"}]},
            'See\n{"type":"resource_link","uri":"u"}',
        ),
        ({"content": [*mcp("See")["content"], {"type": "image", "data": "AAAA"}]}, "See"),
        ({"content": json.dumps({"id": 1, "jsonrpc": "2.0", "result": mcp("No.") | {"isError": True}})}, "Error: No."),
        ({"content": json.dumps(mcp("No.") | {"data": None, "is_error": True})}, "Error: No."),
        ({"content": "{'content': [], 'isError': True}"}, "Error: {'content': [], 'isError': True}"),
        ({"content": {"content": [], "data": 1, "is_error": False}}, '{"content":[],"data":1,"is_error":false}'),
        ({"content": '[{"text": "a page"}]'}, '[{"text": "a page"}]'),
        ({"content": '{"content": ["a page"]}'}, '{"content": ["a page"]}'),
    ],
)
def test_mcp_results_in_a_log_and_in_a_state(result, text):
    messages = [ASK, CALLING, {"role": "tool", **result}]
    assert read({"messages": messages})[0][0].events[1].text == read_state(messages).events[1].text == text


def test_claude_codes_notices_are_not_the_users():
    rows = sample("claude_code_queued.jsonl")
    rows[5]["attachment"] = {"type": "queued_command", "prompt": [{"type": "text", "text": "More."}]}
    rows[8] |= {"type": "user", "message": {"role": "user", "content": rows[8].pop("attachment")["prompt"]}}
    assert [event.text for event in read(*rows)[0][0].events if event.kind == "user"] == ["Read soup.md.", "More."]


def test_codexs_usage_and_its_first_format():
    rows = sample("codex_ordinal.jsonl")
    [episode], _ = read(*rows)
    assert [(each.usage.prompt, each.model) for each in episode.receipts.values() if each.usage] == [(90, "demo")]
    items = [row["payload"] for row in rows[6:] if row["type"] == "response_item"]
    bare = [{"id": "s", "timestamp": "2025-06-01T10:00:00Z", "instructions": None}, {"record_type": "state"}, *items]
    assert actions(read(*bare)[0]) == actions([episode])


def test_an_export_as_csv_and_a_rollout_in_zstandard(tmp_path):
    rows = [row | {"metadata": "{}", "usage_details": "{}"} for row in sample("langfuse_bulk_observations.jsonl")]
    with (tmp_path / "observations.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    assert read(tmp_path / "observations.csv") == read(*rows)
    assert separate([tmp_path / "observations.csv"]) == ([tmp_path / "observations.csv"], [])
    (tmp_path / "rows.csv").write_text("text,intent,messages\nHi,greet,1\nBye,leave,2\n")
    assert len(separate([tmp_path / "rows.csv"])[1][0].rows) == 2
    (folder := tmp_path / "sessions").mkdir()
    (folder / "rollout.jsonl.zst").write_bytes(pa.compress((FAULTS / "codex_ordinal.jsonl").read_bytes(), "zstd", True))
    assert read(folder) == read(FAULTS / "codex_ordinal.jsonl")


@pytest.mark.parametrize(
    "span",
    [
        {"name": "tool.weather"},
        {"name": "execute_tool weather"},
        {"name": "step", "metadata": {"attributes": {"tool.name": "weather"}}},
        {"name": "weather"},
    ],
)
def test_a_tool_in_a_plain_span_is_missed_too(span):
    logged = trace(({"messages": [ASK], "tools": [{"name": "weather"}]}, DONE), ("Oslo", "cold"))
    logged["observations"][-1] |= {"type": "SPAN", **span}
    assert read(logged)[1] == {LOST: 1}


def test_a_lost_call_is_not_hidden_by_one_that_has_no_span():
    other = CALLING | {"tool_calls": [{"id": "1", "function": {"name": "clock", "arguments": "{}"}}]}
    assert read(trace(([ASK], other), ("Oslo", "cold")))[1] == {LOST: 1}


@pytest.mark.parametrize(
    ("message", "key"),
    [
        ({"contents": [{"type": "function_call", "name": "weather"}]}, "contents"),
        ({"additional_kwargs": {}, "blocks": [{"block_type": "text", "text": "Cold."}]}, "blocks"),
        ({"content": "Looking.", "tool_uses": [{"name": "weather"}]}, "tool_uses"),
        ({"content": "Cold.", "annotations": [{"url": "u"}]}, None),
        ({"content": None, "reasoning_details": [{"text": "Hm."}]}, None),
    ],
)
def test_text_or_calls_under_an_unknown_key_are_named(message, key):
    notes = read({"messages": [ASK, {"role": "assistant"} | message]})[1]
    assert [note.split("`")[1] for note in notes] == ([key] if key else [])


@pytest.mark.parametrize("order", [1, -1])
def test_a_trace_for_each_call_is_one_episode(order):
    calls = enumerate([([ASK], CALLING), ([ASK, CALLING, *RESULTS], DONE)], 1)
    runs = [
        {"id": f"r{n}", "trace_id": f"r{n}", "run_type": "llm", "name": "llm", "start_time": n}
        | {"inputs": {"messages": asked}, "outputs": answer}
        for n, (asked, answer) in calls
    ]
    assert is_the_weather(*runs[::order])


def test_turns_with_no_history_go_on_whatever_their_spans_name():
    steps = [([ASK], blocks({"type": "text", "text": "Looking."})), ({"messages": []}, CALLING)]
    assert is_the_weather(trace(*steps, ("Oslo", "cold"), ("Rome", "warm"), ({"messages": []}, DONE)))


def test_litellms_session_may_be_a_copy_of_its_trace():
    records = [each | {"session_id": each["trace_id"]} for each in sample("litellm_payloads.jsonl")]
    assert read(*records) == read(*sample("litellm_payloads.jsonl"))


def test_strands_logs_bedrocks_blocks_as_text():
    messages = sample("bedrock_converse.json")["messages"]
    ask, calling, results, done = ({"role": each["role"], "content": json.dumps(each["content"])} for each in messages)
    steps = [([ask], calling), ([ask, calling, results | {"role": "tool"}], done)]
    [episode], notes = read(trace(*((given, {"message": output["content"]}) for given, output in steps)))
    assert (episode.events, notes) == (read({"messages": messages})[0][0].events, {})


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("codex_ordinal.jsonl", {"timestamp": "2026-09-01T10:00:04Z", "type": "later", "payload": [1], "more": 1}),
        ("claude_code_queued.jsonl", {"type": "file-history-delta", "messageId": "m"}),
    ],
)
def test_a_new_kind_of_row_is_passed_over(tmp_path, name, row):
    first, *rest = sample(name)
    assert read(write(tmp_path / name, first, row, *rest)) == read(FAULTS / name)


@pytest.mark.parametrize("contents", ["Oslo?", [{"parts": [{"text": "Oslo?"}]}]])
def test_geminis_first_request_needs_no_role(contents):
    answer = {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": {}}}]}
    [episode], _ = read({"request": {"contents": contents}, "response": {"candidates": [{"content": answer}]}})
    assert episode.events == (Event("user", "Oslo?"), Event("call", "", "weather", "{}"))
