"""What goes wrong in logs of every format."""

import json
from itertools import chain

import pytest

from nextmove.cli.inspect.tally import Tally
from nextmove.conversation.events import REPLY
from nextmove.data.catalogs import Given
from nextmove.data.reading import Pass
from tests.data.test_containers import genai, span
from tests.support import in_dialects as form
from tests.support.in_dialects import (
    EXPECTED,
    LOAN,
    THOUGHT,
    WRITERS,
    actions,
    calls_to_model,
    is_the_loan,
    read,
    write,
)

ASK = ("user", "Go.")


def turn(*tools, result="ok"):
    return ("calls", "", [(tool, {}, result) for tool in tools])


def pairs(conversation, **fields):
    calls = calls_to_model(conversation)
    return [{"messages": asked, "choices": [{"message": answer}], **fields} for asked, [answer] in calls]


def done(conversation, **fields):
    [episode], _ = read({"messages": form.chat(conversation), **fields})
    return [decision.done for decision in episode.decisions()]


def test_1_growing_prefixes_become_one_episode():
    requests = [{"messages": form.chat(LOAN[:end])} for end in range(2, len(LOAN) + 1)]
    for records in (
        pairs(LOAN),
        pairs(LOAN)[::-1],
        requests,
        requests[::-1],
        [each | {"id": 1, "reward": 1} for each in requests],
    ):
        assert is_the_loan(read(*records)[0])


def test_1_a_file_for_each_call_in_any_order(tmp_path):
    conversation = [ASK, *(turn(f"tool_{number}") for number in range(12))]
    for number, record in enumerate(pairs(conversation)):
        write(tmp_path / f"call_{number}.json", record)
    assert actions(read(tmp_path)[0]) == [[f"tool_{number}" for number in range(12)]]


def test_1_cache_markers_a_clock_and_a_failed_call_do_not_part_them():
    records = []
    for number, (asked, [answer]) in enumerate(calls_to_model(LOAN[1:], form.anthropic)):
        asked[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
        request = {"body": {"system": f"It is {number} o'clock.", "messages": asked}}
        records.append({"request": request, "response": {"status_code": 529, "body": {"error": {"type": "busy"}}}})
        records.append({"request": request, "response": {"status_code": 200, "body": answer}})
    [episode], skipped = read(*records)
    assert (episode.events[1:], skipped) == (EXPECTED.events[1:], {})


def test_1_runs_that_are_alike_stay_apart():
    other = [*LOAN[:3], turn("ask")]
    interleaved = chain.from_iterable(zip(pairs(LOAN[:4], id="a"), pairs(other, id="b"), strict=True))
    episodes, _ = read(*interleaved)
    assert [(each.id, actions([each])[0][-1]) for each in episodes] == [("a", "renew"), ("b", "ask")]
    assert actions(read(*pairs(LOAN), *pairs(LOAN))[0]) == actions([EXPECTED] * 2)
    for fields in (({"id": 1}, {"id": 2}), ({"reward": 0}, {"reward": 1}), ({"task_id": 1}, {"task_id": 2})):
        assert (
            len(
                read(*({"messages": form.chat(LOAN[:end])} | each for end, each in zip((5, 7), fields, strict=True)))[0]
            )
            == 2
        )


def test_1_a_row_for_each_turn_teaches_each_once():
    rows = [{"messages": [each | {"weight": 0} for each in asked] + answer} for asked, answer in calls_to_model(LOAN)]
    assert is_the_loan(read(*rows)[0])
    assert actions(read(rows[1])[0]) == [["renew"]]


def only_new(writer):
    seen = 0
    for asked, answer in calls_to_model(LOAN[1:], writer):
        yield asked[seen:], answer
        seen = len(asked) + len(answer)


def test_2_a_server_holds_the_history():
    def call(number, asked, answer, **fields):
        response = {"id": f"resp_{number}", "object": "response", "output": answer}
        return {"request": {"instructions": LOAN[0][1], "input": asked, **fields}, "response": response}

    calls = [*enumerate(only_new(form.responses))]
    chained = [call(n, *each, previous_response_id=f"resp_{n - 1}" if n else None) for n, each in calls]
    held = [call(n, *each, conversation={"id": "c"}) for n, each in calls]
    prompt = {"gen_ai.system_instructions": LOAN[0][1], "gen_ai.conversation.id": "c"}
    spans = [span(n + 1, genai(*each) | prompt, trace=str(n)) for n, each in enumerate(only_new(form.otel))]
    for records in (chained, held, spans[::-1]):
        episodes, skipped = read(*records)
        assert is_the_loan(episodes)
        assert not skipped
    assert [*read(*chained[3:])[1]] == ["calls that go on from a response that the logs do not have before them"]
    again = call(9, calls[1][1][0], form.responses([("reply", "No.")]), previous_response_id="resp_0")
    assert actions(read(*chained, again)[0]) == [*actions([EXPECTED]), [REPLY]]


def test_3_a_rewritten_history_starts_a_segment_that_repeats_no_step():
    retried = pairs([ASK, turn("a"), turn("b")]) + pairs([ASK, turn("a"), turn("c"), turn("d")])[1:]
    assert actions(read(*retried)[0]) == [["a", "b"], ["c", "d"]]
    before = pairs([ASK, turn("a"), turn("b")], session_id="s")
    episodes, _ = read(*before, *pairs([("user", "Summary."), turn("b"), turn("c")], session_id="s")[1:])
    assert actions(episodes) == [["a", "b"], ["c"]]
    assert [(episode.id, episode.task) for episode in episodes] == [("s", "Go."), ("s#2", "Go.")]


def test_4_one_call_in_several_spans_counts_once():
    spans = [span(0, genai(form.otel(LOAN[:2]), form.otel(LOAN)[2:]) | {"gen_ai.operation.name": "invoke_agent"})]
    for number, call in enumerate(calls_to_model(LOAN, form.otel)):
        wrapper = span(10 * number + 1, genai(*call), parent_span_id="s0")
        inner = span(10 * number + 2, genai(*call), parent_span_id=wrapper["span_id"])
        beside = span(10 * number + 3, genai(*call), parent_span_id="s0")
        tool = span(10 * number + 4, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find"})
        spans += [wrapper, inner, inner, beside, tool]
    assert is_the_loan(read(*spans)[0])
    assert is_the_loan(read(spans[0])[0])


@pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.__name__)
def test_5_ids_that_are_reused_or_missing(writer):
    text = json.dumps(writer([ASK, turn("a", result="A"), turn("a", result="B"), turn("b", result="C")]))
    for reused in (text.replace("c2", "c1").replace("c3", "c1"), text.replace("c1", "").replace("c2", "")):
        [episode], _ = read({"messages": json.loads(reused)})
        assert [(event.tool, event.text) for event in episode.events[1:]] == [("a", "A"), ("a", "B"), ("b", "C")]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [({"x": 1}, '{"x":1}'), (json.dumps('{"x": 1}'), '{"x":1}'), ('{"x', '{"x'), ("ls", "ls"), (None, "{}")],
)
def test_6_arguments_of_any_kind(arguments, text):
    for writer in (form.anthropic, form.otel, form.vercel, form.atif, form.hermes, form.tau2):
        [episode], _ = read({"messages": writer([ASK, ("calls", "", [("a", arguments, "")])])})
        assert episode.events[1].arguments == text


def test_7_media_and_unknown_parts_are_skipped_and_counted():
    messages = [
        {"role": "user", "content": [{"type": "image", "source": {}}, {"type": "text", "text": "Go."}]},
        {"role": "assistant", "content": [{"type": "tool_use", "name": "a"}, {"type": "hologram"}]},
        {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "image"}]}]},
        {"role": "user", "parts": [{"type": "blob", "content": "AAAA"}]},
        {"role": "assistant"},
    ]
    [episode], skipped = read({"messages": messages})
    assert [event.text for event in episode.events] == ["Go.", "", "", ""]
    assert skipped == {"content parts skipped because they are not text": 4}


def test_8_parallel_calls_in_separate_rows_are_one_turn():
    messages = form.chat(LOAN)
    rows = [messages[2] | {"tool_calls": [call]} for call in messages[2]["tool_calls"]]
    episodes, _ = read({"messages": [*messages[:2], rows[0], rows[1] | {"content": None}, *messages[3:]]})
    assert is_the_loan(episodes)
    assert [len(each.calls) for each in episodes[0].turns()] == [2, 1, 0, 0]


def test_9_sub_agents_are_episodes_of_their_own():
    def agent(number, name, conversation, parent):
        yield span(number, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}, parent_span_id=parent)
        for step, call in enumerate(calls_to_model(conversation, form.otel)):
            tools = {"gen_ai.tool.definitions": json.dumps([{"name": name}])}
            yield span(number + 1 + 20 * step, genai(*call) | tools, parent_span_id=f"s{number}")

    tool = span(5, {"gen_ai.operation.name": "execute_tool"}, parent_span_id="s2")
    episodes, _ = read(
        *agent(1, "boss", [ASK, turn("boss"), turn("boss")], None),
        tool,
        *agent(6, "aide", [("user", "Help."), turn("aide")], "s5"),
    )
    assert actions(episodes) == [["boss", "boss"], ["aide"]]
    assert [(each.task, [tool.name for tool in each.tools]) for each in episodes] == [
        ("Go.", ["boss"]),
        ("Go.", ["aide"]),
    ]


def test_10_finishing_can_be_a_tool():
    assert done([ASK, turn("a"), turn("final_answer", result="")]) == [False, True]
    assert done([ASK, turn("finish"), turn("a")]) == [False, False]
    assert done([ASK, turn("a"), turn("finish")], reward=0) == [False, False]
    assert done([ASK, ("calls", "", [("Finish", {"return_type": "give_up_and_restart"}, "")])]) == [False]


@pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.__name__)
def test_11_no_decision_sees_its_own_text_or_any_reasoning(writer):
    reference = {"info": {"actions": [{"name": "secret"}]}, "expected": "secret"}
    [episode], _ = read({"messages": writer(LOAN), **reference})
    assert "secret" in THOUGHT
    assert "secret" not in repr(episode)
    seen = [[event.text for event in episode.events[: decision.position]] for decision in episode.decisions()]
    assert ["Looking." in texts for texts in seen] == [False, False, True, True, True]


def test_12_an_open_ending_is_no_finished_task():
    assert done([ASK, ("reply", "One moment."), ASK, turn("a", result="")]) == [False, False]
    reply = {"role": "assistant", "content": "Half a"}
    for response in (
        {"choices": [{"message": reply, "finish_reason": "length"}]},
        reply | {"stop_reason": "pause_turn"},
    ):
        [episode], _ = read({"messages": form.chat([ASK]), "response": response})
        assert [decision.done for decision in episode.decisions()] == [False]


def test_13_personal_data_is_counted_and_left_in_its_envelope():
    rows = [row | {"cwd": "/Users/ann", "host": "anns-laptop"} for row in form.claude_code(LOAN)]
    assert "ann" not in repr(read(*rows)[0])
    texts = ("Write to ann@example.org.", "Open /home/ann/notes.", "Meet @ 5.")
    logs = Pass([{"messages": form.chat([("user", text)])} for text in texts])
    tally = Tally(logs, Given())
    assert len([*map(tally.add, logs)]) == 3
    assert tally.report()["personal_data"] == 2
