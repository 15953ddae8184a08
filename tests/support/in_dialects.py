"""A conversation written in each dialect, by its own SDK where that is installed.

A conversation is a list of ("system" | "user" | "reply", text) and ("calls", aside, [(tool, arguments, result)]).
"""

import json
from itertools import count

from langchain_core import messages as lc
from langchain_core.load import dumpd
from pydantic_ai import messages as pa

from nextmove.data.reading import Options, Pass

THOUGHT = "I should call the secret tool."
SCHEMA = {"type": "object", "properties": {"title": {"type": "string"}}}
TOOLS = [{"name": name, "description": f"To {name}.", "parameters": SCHEMA} for name in ("find", "renew")]
LOAN = [
    ("system", "Help borrowers."),
    ("user", "Renew Emma and Ulysses."),
    ("calls", "Looking.", [("find", {"title": "Emma"}, "loan 1"), ("find", {"title": "Ulysses"}, "Error: lost")]),
    ("calls", "", [("renew", {"title": "Emma"}, "renewed")]),
    ("reply", "Emma is renewed."),
    ("user", "Thanks, café next."),
    ("reply", "Enjoy."),
]


def numbered(conversation):
    ids = count(1)
    for kind, text, *calls in conversation:
        yield kind, text, [(f"c{next(ids)}", *call) for each in calls for call in each]


def role(kind):
    return kind if kind in ("system", "user") else "assistant"


def chat(conversation):
    messages = []
    for kind, text, calls in numbered(conversation):
        listed = [{"id": i, "function": {"name": n, "arguments": json.dumps(a)}} for i, n, a, _ in calls]
        messages.append({"role": role(kind), "content": text or None} | ({"tool_calls": listed} if calls else {}))
        messages += [{"role": "tool", "tool_call_id": i, "content": r} for i, _, _, r in calls]
    return messages


def anthropic(conversation):
    messages = []
    for kind, text, calls in numbered(conversation):
        blocks = [{"type": "thinking", "thinking": THOUGHT}] if role(kind) == "assistant" else []
        blocks += [{"type": "text", "text": text}] if text else []
        blocks += [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a, _ in calls]
        messages.append({"role": role(kind), "content": blocks})
        results = [{"type": "tool_result", "tool_use_id": i, "content": r} for i, _, _, r in calls]
        messages += [{"role": "user", "content": results}] if calls else []
    return messages


def claude_code(conversation):
    rows = [{"type": "file-history-snapshot", "messageId": "m", "snapshot": {}}]
    for number, message in enumerate(anthropic(conversation)):
        for block in message["content"]:
            kind = "assistant" if message["role"] == "assistant" else "user"
            place = {"uuid": f"u{len(rows)}", "parentUuid": f"u{len(rows) - 1}", "isMeta": message["role"] == "system"}
            body = {"role": kind, "content": [block]} | ({"id": f"msg_{number}"} if kind == "assistant" else {})
            rows.append({"type": kind, "sessionId": "s", "isSidechain": False, "message": body} | place)
    return rows


def responses(conversation):
    items = []
    for kind, text, calls in numbered(conversation):
        if role(kind) == "assistant":
            items.append({"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": THOUGHT}]})
            said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
            items += [said] if text else []
        else:
            items.append({"role": kind, "content": text})
        items += [
            {"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)} for i, n, a, _ in calls
        ]
        items += [{"type": "function_call_output", "call_id": i, "output": r} for i, _, _, r in reversed(calls)]
    return items


def codex(conversation):
    rows = [{"type": "session_meta", "payload": {"id": "s"}}]
    for item in responses(conversation):
        rows += [{"type": "response_item", "payload": item}, {"type": "event_msg", "payload": {"message": THOUGHT}}]
    return rows


def agents_sdk(conversation):
    return [{"session_id": "s", "message_data": json.dumps(item)} for item in responses(conversation)]


def _langchain(conversation):
    for kind, text, calls in numbered(conversation):
        if role(kind) == "assistant":
            blocks = [{"type": "reasoning", "reasoning": THOUGHT}, {"type": "text", "text": text}]
            blocks += [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a, _ in calls]
            yield lc.AIMessage(blocks, tool_calls=[{"id": i, "name": n, "args": a} for i, n, a, _ in calls])
        else:
            yield (lc.SystemMessage if kind == "system" else lc.HumanMessage)(text)
        yield from (lc.ToolMessage(r, tool_call_id=i, artifact=THOUGHT) for i, _, _, r in calls)


def langchain_flat(conversation):
    return [message.model_dump() for message in _langchain(conversation)]


def langchain_stored(conversation):
    return lc.messages_to_dict([*_langchain(conversation)])


def langchain_constructors(conversation):
    return dumpd([*_langchain(conversation)])


def otel(conversation):
    messages = []
    for kind, text, calls in numbered(conversation):
        parts = [{"type": "reasoning", "content": THOUGHT}] if role(kind) == "assistant" else []
        parts += [{"type": "text", "content": text}] if text else []
        parts += [{"type": "tool_call", "id": i, "name": n, "arguments": a} for i, n, a, _ in calls]
        messages.append({"role": role(kind), "parts": parts})
        results = [{"type": "tool_call_response", "id": i, "response": r} for i, _, _, r in calls]
        messages += [{"role": "tool", "parts": [result]} for result in results]
    return messages


def vercel(conversation):
    messages = []
    for kind, text, calls in numbered(conversation):
        parts = [{"type": "reasoning", "text": THOUGHT}, {"type": "text", "text": text}]
        parts += [{"type": "tool-call", "toolCallId": i, "toolName": n, "input": a} for i, n, a, _ in calls]
        messages.append({"role": role(kind), "content": parts if role(kind) == "assistant" else text})
        results = [
            {"type": "tool-result", "toolCallId": i, "output": {"type": "text", "value": r}} for i, *_, r in calls
        ]
        messages += [{"role": "tool", "content": results}] if calls else []
    return messages


def vercel_ui(conversation):
    messages = []
    for kind, text, calls in numbered(conversation):
        if role(kind) != "assistant" or messages[-1]["role"] != "assistant":
            messages.append({"id": f"m{len(messages)}", "role": role(kind), "parts": []})
        parts = [{"type": "step-start"}, {"type": "reasoning", "text": THOUGHT}] if role(kind) == "assistant" else []
        parts += [{"type": "text", "text": text}] if text else []
        for i, name, arguments, result in calls:
            state = {"state": "output-available", "output": result}
            parts.append({"type": f"tool-{name}", "toolCallId": i, "input": arguments} | state)
        messages[-1]["parts"] += parts
    return messages


def openinference(conversation):
    rows = []
    for message in chat(conversation):
        row = {f"message.{key}": value for key, value in message.items() if key != "tool_calls" and value}
        for number, call in enumerate(message.get("tool_calls", ())):
            fields = {"id": call["id"]} | {f"function.{key}": value for key, value in call["function"].items()}
            row |= {f"message.tool_calls.{number}.tool_call.{key}": value for key, value in fields.items()}
        rows.append(row)
    return rows


def hermes(conversation):
    turns = []
    for kind, text, calls in numbered(conversation):
        if role(kind) == "assistant":
            tags = "".join(
                f"\n<tool_call>\n{json.dumps({'name': n, 'arguments': a})}\n</tool_call>" for _, n, a, _ in calls
            )
            text = f"<think>\n{THOUGHT}\n</think>\n{text}{tags}"
        elif kind == "system":
            text += f"\n<tools>\n{json.dumps(TOOLS)}\n</tools>"
        turns.append({"from": {"system": "system", "user": "human"}.get(kind, "gpt"), "value": text})
        results = (json.dumps({"name": n, "content": r}) for _, n, _, r in calls)
        tags = "\n".join(f"<tool_response>\n{result}\n</tool_response>" for result in results)
        turns += [{"from": "tool", "value": tags}] if calls else []
    return turns


def llamafactory(conversation):
    turns = []
    for kind, text, calls in numbered(conversation):
        turns += [{"from": {"system": "system", "user": "human"}.get(kind, "gpt"), "value": text}] if text else []
        if calls:
            results = [result for *_, result in calls]
            listed = json.dumps([{"name": n, "arguments": a} for _, n, a, _ in calls])
            turns.append({"from": "function_call", "value": listed})
            turns.append({"from": "observation", "value": json.dumps(results) if results[1:] else results[0]})
    return turns


def atif(conversation):
    return [
        {
            "step_id": number,
            "source": role(kind).replace("assistant", "agent"),
            "message": text,
            "reasoning_content": THOUGHT,
            "tool_calls": [{"tool_call_id": i, "function_name": n, "arguments": a} for i, n, a, _ in calls],
            "observation": {"results": [{"source_call_id": i, "content": r} for i, _, _, r in calls]},
        }
        for number, (kind, text, calls) in enumerate(numbered(conversation), 1)
    ]


def pydantic_ai(conversation):
    messages = []
    for kind, text, calls in numbered(conversation):
        if role(kind) == "assistant":
            parts = [pa.ThinkingPart(THOUGHT), pa.TextPart(text), *(pa.ToolCallPart(n, a, i) for i, n, a, _ in calls)]
            messages.append(pa.ModelResponse(parts))
        else:
            messages.append(pa.ModelRequest([(pa.SystemPromptPart if kind == "system" else pa.UserPromptPart)(text)]))
        messages += [pa.ModelRequest([pa.ToolReturnPart(n, r, i) for i, n, _, r in calls])] if calls else []
    return json.loads(pa.ModelMessagesTypeAdapter.dump_json(messages))


def tau2(conversation):
    messages = []
    for kind, text, calls in numbered(conversation):
        listed = [{"id": i, "name": n, "arguments": a, "requestor": "assistant"} for i, n, a, _ in calls]
        if kind == "user":  # the simulated user looks something up first
            own = {"id": "u", "name": "secret", "arguments": {}, "requestor": "user"}
            messages.append({"role": "user", "content": None, "tool_calls": [own], "turn_idx": 0})
            messages.append({"role": "tool", "id": "u", "content": THOUGHT, "requestor": "user"})
        messages.append({"role": role(kind), "content": text or None, "tool_calls": listed or None, "turn_idx": 0})
        messages += [{"role": "tool", "id": i, "content": r, "requestor": "assistant"} for i, _, _, r in calls]
    return [*messages, {"role": "user", "content": "###STOP###", "turn_idx": 0}]


WRITERS = {
    chat: "openai_chat",
    **dict.fromkeys((anthropic, claude_code), "anthropic"),
    **dict.fromkeys((responses, codex, agents_sdk), "openai_responses"),
    **dict.fromkeys((langchain_flat, langchain_stored, langchain_constructors), "langchain"),
    otel: "otel_genai",
    **dict.fromkeys((vercel, vercel_ui), "vercel_ai"),
    openinference: "openinference",
    **dict.fromkeys((hermes, llamafactory), "sharegpt_hermes"),
    atif: "atif",
    pydantic_ai: "pydantic_ai",
    tau2: "tau2",
}


def calls_to_model(conversation, writer=chat):
    """(request, response) for each turn, as a log that resends the history has them."""
    for end, (kind, *rest) in enumerate(conversation):
        if role(kind) == "assistant":
            asked, whole = writer(conversation[:end]), writer(conversation[: end + 1])
            results = 0 if kind == "reply" else 1 if writer in (anthropic, vercel, pydantic_ai) else len(rest[1])
            yield asked, whole[len(asked) : len(whole) - results]


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read(*sources, **options):
    """The episodes, and what was skipped."""
    logs = Pass(sources, Options(**options))
    return [found.episode for found in logs], {note.what.partition(". ")[0]: note.times for note in logs.notes}


def actions(episodes):
    return [[decision.action for decision in episode.decisions()] for episode in episodes]


[EXPECTED], _ = read({"messages": chat(LOAN)})


def is_the_loan(episodes):
    return [(each.events, each.joined, [*each.decisions()]) for each in episodes] == [
        (EXPECTED.events, EXPECTED.joined, [*EXPECTED.decisions()])
    ]
