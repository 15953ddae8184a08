import json
from itertools import islice

import pytest

from nextmove.conversation.events import REPLY, Event
from nextmove.conversation.states import read_state
from nextmove.data.decision_log.snapshots import snapshot_of
from nextmove.data.files.containers import read_records
from nextmove.errors import NextmoveError
from tests.support import in_dialects as form
from tests.support.in_dialects import EXPECTED, LOAN, WRITERS, actions, is_the_loan, read, write

USER = {"role": "user", "content": "hi"}
each_writer = pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.__name__)


def events(*messages):
    [episode], _ = read({"messages": [USER, *messages]})
    return [(event.kind, event.tool, event.arguments, event.text) for event in episode.events[1:]]


def test_the_loan_is_what_chat_says():
    assert actions([EXPECTED]) == [["find", "find", "renew", REPLY, REPLY]]
    assert EXPECTED.events[2:5] == (
        Event("call", "loan 1", "find", '{"title":"Emma"}'),
        Event("call", "Error: lost", "find", '{"title":"Ulysses"}'),
        Event("aside", "Looking."),
    )


@each_writer
def test_every_dialect_gives_the_same_decisions(tmp_path, writer):
    messages, array = writer(LOAN), tmp_path / "array.json"
    array.write_text(json.dumps(messages, indent=1))
    wrapped = write(tmp_path / "wrapped.jsonl", {"messages": messages})
    for file in (wrapped, array, write(tmp_path / "rows.jsonl", *messages)):
        for name in (None, WRITERS[writer]):
            episodes, skipped = read(file, format=name)
            assert is_the_loan(episodes)
            assert not skipped


@each_writer
def test_a_state_is_read_as_its_log_was(writer):
    for state in (writer(LOAN), {"messages": writer(LOAN)}):
        assert read_state(state)[:5] == (EXPECTED.events, True, False, False, False)
        assert {
            place for place, entry in enumerate(snapshot_of(read_state(state)).entries) if entry.joined
        } == EXPECTED.joined


@pytest.mark.parametrize(
    "state",
    [
        {
            "model": "m",
            "max_tokens": 9,
            "system": [{"type": "text", "text": LOAN[0][1]}],
            "messages": form.anthropic(LOAN[1:]),
        },
        {"model": "m", "instructions": LOAN[0][1], "input": form.responses(LOAN[1:]), "tools": form.TOOLS},
        {"conversations": form.hermes(LOAN)},
        {"schema_version": "ATIF-v1.8", "agent": {"name": "a"}, "steps": form.atif(LOAN)},
    ],
)
def test_a_whole_request_is_a_state_and_a_log(state):
    assert read_state(state).events == EXPECTED.events
    assert is_the_loan(read(state)[0])


@pytest.mark.parametrize(
    "state",
    [{"input": "hi"}, {"steps": ["mix", "bake"]}, {"contents": [{"type": "box"}]}, [{"type": "phone_call", "id": 1}]],
)
def test_other_objects_stay_plain_states(state):
    assert read_state(state).opaque


@each_writer
def test_real_episodes_give_the_same_decisions_in_every_dialect(writer, real_episodes):
    for episode, conversation in real_episodes:
        [again], _ = read({"messages": writer(conversation)})
        assert [*again.turns()] == [*episode.turns()]


@pytest.fixture(scope="module")
def real_episodes(trajectories):
    found = []
    for name in ("airline", "agentdojo"):
        for record in islice(read_records(trajectories / name / "test.jsonl.gz"), 4):
            [episode], _ = read(record.value | {"reward": 1})
            conversation = []
            for position, (kind, text, tool, arguments) in enumerate(episode.events):
                if kind == "aside":
                    conversation[-1][1] = text
                elif kind != "call":
                    conversation.append([kind, text])
                else:
                    conversation += [] if position in episode.joined else [["calls", "", []]]
                    conversation[-1][2].append((tool, json.loads(arguments), text))
            found.append((episode, conversation))
    return found


def test_a_wrong_format_is_refused():
    with pytest.raises(NextmoveError, match="in the format anthropic, not langchain"):
        read({"messages": form.anthropic(LOAN)}, format="langchain")
    with pytest.raises(NextmoveError, match="in the format openai_chat, not anthropic"):
        read({"messages": form.chat(LOAN)}, format="anthropic")
    with pytest.raises(NextmoveError, match=r"no format 'yaml'\. Give one of anthropic, atif"):
        read(format="yaml")


def test_format_overrides_the_guess():
    record = {"messages": [USER, {"role": "assistant", "content": 'Write <tool_call>{"name": "a"}</tool_call>'}]}
    assert [actions(read(record, format=name)[0]) for name in (None, "openai_chat")] == [[["a"]], [[REPLY]]]


def test_anthropics_server_tools_and_errors():
    found = {"type": "web_search_result", "url": "u", "encrypted_content": "x" * 99}
    blocks = [
        {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {"q": 1}},
        {"type": "web_search_tool_result", "tool_use_id": "1", "content": [found]},
        {"type": "tool_use", "id": "2", "name": "a", "input": {}},
    ]
    answer = [
        {"type": "tool_result", "tool_use_id": "2", "content": "No.", "is_error": True},
        {"type": "text", "text": "And?"},
    ]
    assert events({"role": "assistant", "content": blocks}, {"role": "user", "content": answer}) == [
        ("call", "web_search", '{"q":1}', '[{"type":"web_search_result","url":"u"}]'),
        ("call", "a", "{}", "Error: No."),
        ("user", "", "", "And?"),
    ]


def test_claude_codes_sub_agents_compaction_and_rewinding(tmp_path):
    rows = form.claude_code(LOAN)
    summary = form.claude_code([("user", "Summary."), ("calls", "", [("after", {}, "")])])[1:]
    summary = [row | {"uuid": f"n{number}", "parentUuid": None} for number, row in enumerate(summary)]
    asked_again = next(row for row in rows if "Thanks" in str(row)) | {"uuid": "again"}
    answered = rows[-1] | {"uuid": "answer", "parentUuid": "again"}
    boundary = {"type": "system", "subtype": "compact_boundary", "sessionId": "s", "content": "Compacted"}
    write(tmp_path / "s.jsonl", *rows, rows[-1], asked_again, answered, boundary, *summary)
    helper = form.claude_code([("user", "Look."), ("calls", "", [("grep", {}, "x")])])
    write(
        tmp_path / "s" / "subagents" / "agent-a.jsonl", *(row | {"isSidechain": True, "agentId": "a"} for row in helper)
    )
    episodes, _ = read(tmp_path)
    assert [episode.id for episode in episodes] == ["s", "s#2", "s#3", "s/a"]
    assert actions(episodes) == [*actions([EXPECTED]), [REPLY], ["after"], ["grep"]]
    assert {episode.task for episode in episodes} == {LOAN[1][1]}


def test_responses_built_ins():
    assert events(
        {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "q"}},
        {"type": "mcp_call", "id": "m", "name": "ask", "arguments": "{}", "error": "Down."},
        {"type": "custom_tool_call", "call_id": "1", "name": "sh", "input": "ls -l"},
        {"type": "apply_patch_call", "call_id": "2", "operation": {"path": "a"}},
        {"type": "apply_patch_call_output", "call_id": "2", "status": "failed"},
        {"type": "custom_tool_call_output", "call_id": "1", "output": [{"type": "input_text", "text": "a"}]},
    ) == [
        ("call", "web_search_call", '{"query":"q"}', "completed"),
        ("call", "ask", "{}", "Error: Down."),
        ("call", "sh", "ls -l", "a"),
        ("call", "apply_patch_call", '{"path":"a"}', "Error:"),
    ]


def test_responses_catalogs():
    tools = [
        {"type": "web_search_preview"},
        {"type": "mcp"},
        {"type": "namespace", "name": "n", "tools": form.TOOLS[:1]},
    ]
    [episode], _ = read({"input": [USER, {"type": "additional_tools", "tools": form.TOOLS[1:]}], "tools": tools})
    assert [tool.name for tool in episode.tools] == ["web_search_call", "find", "renew"]


def test_codex_sends_its_context_as_the_user(tmp_path):
    context = ("user", "<environment_context>/home/ann</environment_context>")
    [episode], _ = read(write(tmp_path / "rollout.jsonl", *form.codex([context, *LOAN[1:]])))
    assert (episode.id, episode.task, episode.events[0].kind) == ("s", LOAN[1][1], "system")


def test_langchains_fallbacks():
    raw = {"id": "1", "function": {"name": "a", "arguments": "{}"}}
    assert events(
        {"type": "AIMessageChunk", "content": "", "additional_kwargs": {"tool_calls": [raw]}},
        {"type": "tool", "content": "No.", "tool_call_id": "1", "status": "error"},
        {"type": "ai", "content": "", "invalid_tool_calls": [{"name": "b", "args": '{"x'}]},
    ) == [("call", "a", "{}", "Error: No."), ("call", "b", '{"x', "")]


def test_a_graph_gives_back_its_whole_state():
    messages = form.langchain_flat(LOAN)
    assert is_the_loan(read({"inputs": {"messages": messages[:2]}, "outputs": {"messages": messages}})[0])
    [episode], _ = read({"values": {"messages": messages}, "config": {"configurable": {"thread_id": "t"}}})
    assert episode.id == "t"


def test_vercels_states_and_version_4():
    parts = [
        {"type": "dynamic-tool", "toolName": "a", "toolCallId": "1", "state": "output-error", "errorText": "No."},
        {"type": "tool-b", "toolCallId": "2", "state": "output-denied"},
        {"type": "tool-c", "toolCallId": "3", "state": "output-available", "output": "half", "preliminary": True},
    ]
    assert [event[3] for event in events({"role": "assistant", "parts": parts})] == [
        "Error: No.",
        "Error: The call was denied.",
        "",
    ]
    old = [
        {"toolCallId": name, "toolName": name, "args": {}, "state": "result", "result": 1, "step": step}
        for step, name in enumerate("ab")
    ]
    parts = [*({"type": "tool-invocation", "toolInvocation": each} for each in old), {"type": "text", "text": "Done."}]
    for message in ({"content": "Done.", "toolInvocations": old}, {"parts": parts}):
        [episode], _ = read({"messages": [USER, {"role": "assistant"} | message]})
        assert [[call.tool for call in turn.calls] for turn in episode.turns()] == [["a"], ["b"], []]


def test_hermes_tags_that_are_not_json():
    prompt = (
        "Tools are in <tools> </tools> tags. <tools>[{'name': 'a'}]</tools> <tool_call>{'name': <name>}</tool_call>"
    )
    calls = "<tool_call>{'name': 'a', 'arguments': {'x': True}}</tool_call>"
    calls += '<tool_call>{"name": "b", "arguments": {"x": }'
    turns = [{"from": "system", "value": prompt}, {"from": "human", "value": "hi"}, {"from": "gpt", "value": calls}]
    [episode], _ = read({"conversations": turns})
    assert [event[2:] for event in episode.events[2:]] == [("a", '{"x":true}'), ("b", '{"x":')]
    assert [tool.name for tool in episode.tools] == ["a"]


def test_a_harbor_trial(tmp_path):
    def trajectory(steps, **fields):
        return {"schema_version": "ATIF-v1.8", "session_id": "s", "agent": {}, "steps": steps, **fields}

    helper = trajectory(form.atif([("user", "Look."), ("calls", "", [("grep", {}, "x")])]), trajectory_id="helper")
    start = trajectory(
        form.atif(LOAN[:4]), continued_trajectory_ref="trajectory.cont-1.json", subagent_trajectories=[helper]
    )
    copied = [step | {"is_copied_context": True} for step in form.atif(LOAN[:4])]
    scripted = form.atif([("calls", "", [("lint", {}, "ok")])])[0] | {"llm_call_count": 0}
    first = write(tmp_path / "agent" / "trajectory.json", start)
    sequel = write(first.with_name("trajectory.cont-1.json"), trajectory([*copied, scripted, *form.atif(LOAN[4:5])]))
    write(tmp_path / "result.json", {"task_name": "loan", "verifier_result": {"rewards": {"reward": 0}}})
    for source in (first, tmp_path):
        episodes, _ = read(source)
        assert actions(episodes) == [["find", "find", "renew"], ["grep"], [REPLY]]
        assert {(episode.task, episode.successful) for episode in episodes} == {("loan", False)}
    write(sequel, trajectory(form.atif(LOAN[4:])))
    assert read(first)[0][0].events == EXPECTED.events
    sequel.unlink()
    assert read(first)[1] == {"continuations that are missing": 1}
    with pytest.raises(NextmoveError, match="outside its folder"):
        read(write(first, start | {"continued_trajectory_ref": "../result.json"}))


def test_pydantic_ais_retries_and_instructions():
    def request(**part):
        return {"kind": "request", "instructions": "Be brief.", "parts": [part]}

    call = {"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": "a", "args": None}]}
    assert events(
        call,
        request(part_kind="retry-prompt", tool_name="a", content="Bad x."),
        call,
        request(part_kind="tool-return", tool_name="a", content="No.", outcome="denied"),
        request(part_kind="retry-prompt", content="Answer in French."),
    ) == [
        ("call", "a", "{}", "Error: Bad x."),
        ("system", "", "", "Be brief."),
        ("call", "a", "{}", "Error: No."),
        ("user", "", "", "Answer in French."),
    ]


def test_tau2s_result_files():
    runs = [
        {"id": name, "task_id": 7, "messages": form.tau2(LOAN[1:]), "reward_info": {"reward": reward}}
        for name, reward in (("a", 1.0), ("b", 0.0))
    ]
    info = {
        "environment_info": {"policy": LOAN[0][1], "tool_defs": {"find": {"doc": "To find.", "params": form.SCHEMA}}}
    }
    episodes, _ = read({"info": info, "tasks": [{"id": "7"}], "simulations": runs})
    assert is_the_loan(episodes[:1])
    assert [(each.id, each.task, each.successful) for each in episodes] == [("a", "7", True), ("b", "7", False)]
    assert episodes[0].tools[0].description == "To find."
