"""The spans of one trace as calls to a model: each once, in order, and with the agent that made it."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from nextmove.conversation.dialects import dialects
from nextmove.conversation.json_values import first, name_in, unpacked
from nextmove.conversation.requests import asked_in, is_message, request_in
from nextmove.conversation.transcripts import Transcript
from nextmove.data.assembly.outcomes import REWARD_NAMES, verdict_of
from nextmove.data.assembly.spans import MODEL_KEYS, Span
from nextmove.data.assembly.tool_spans import ToolRun, run_of
from nextmove.data.decision_log.episodes import Note

NO_CONTENT = (
    "model calls skipped because their spans hold no messages. Turn on content capture: for OpenTelemetry, "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT; for Pydantic AI, include_content; for the Vercel AI SDK, "
    "recordInputs and recordOutputs; for OpenInference, unset OPENINFERENCE_HIDE_INPUTS and _OUTPUTS; for the Agents "
    "SDK, whose own spans have none, use an instrumentor or its session store."
)
_NO_CALL = (
    "traces skipped because they hold no call to a model. Trace the model's client with an OpenTelemetry GenAI or "
    "OpenInference instrumentor, and turn on its capture of message content."
)
_CONVERSATION = "gen_ai.conversation.id"
_SESSIONS = (_CONVERSATION, "session.id", "langfuse.session.id", "thread_id", "session_id")
_TURN_IN_PIECES = "claude.assistant.turn"  # LangSmith's span for each block of a turn of the Claude Agent SDK
_LONE = "calls traced alone"  # as their agent, so that they are joined only with one another
HIDDEN = "__REDACTED__"
_MOST_ANCESTORS = 1000


def calls_in(parts: Sequence[Span], name: str | None, note: Note, where: str) -> Iterator[Transcript]:
    """`name` is that of the one dialect to read."""
    spans = _merged(parts)
    trace = {key: value for span in reversed(spans.values()) for key, value in span.attributes.items() if value}
    calls = {key: call for key, span in spans.items() if (call := _call(span, name))}
    if not calls and not any(map(_is_model, spans.values())):  # a program may log its conversations in plain spans
        logged = {key for key, span in spans.items() if span.kind != "tool" and _holds_messages(span.input)}
        outermost = (
            key
            for key in spans
            if key in logged and logged.isdisjoint(each.id for each in _ancestors(spans[key], spans))
        )
        calls = {key: call for key in outermost if (call := _call(replace(spans[key], kind="model"), name))}
    for key in [key for key, call in calls.items() if isinstance(call.messages, str)]:
        # A tracer that shows the history as one text loses the calls too, which a span around it has kept.
        around = (calls.get(each.id) for each in _until_a_tool(_ancestors(spans[key], spans), spans[key]))
        if any(call and isinstance(call.messages, list) and _is_model(spans[key]) for call in around):
            del calls[key]
    ancestors = {key: _ancestors(span, spans) for key, span in spans.items() if key in calls or _is_model(span)}
    # A wrapper's span repeats the calls of the provider's spans within it, but not those of an agent in a tool.
    outer = {span.id for key in calls for span in _until_a_tool(ancestors[key], spans[key])}
    for key in ancestors.keys() - calls.keys() - outer:
        if not any(span.id in calls for span in _until_a_tool(ancestors[key], spans[key])):
            note(NO_CONTENT, where)
    if not ancestors and any(spans):
        note(_NO_CALL, where)
    reward = _reward(spans, trace, note, where)
    conversations = {name_in(span.attributes, _CONVERSATION) for span in spans.values()} - {""}
    chosen = [key for key in calls if key not in outer]
    results = _results(spans, set(chosen))
    # A traced client that runs outside any other span starts a trace for each call, which then names no conversation.
    is_lone = len(chosen) == 1 and all(key in calls for key in spans if key)
    for key in chosen:
        span, call, lineage = spans[key], calls[key], [spans[key], *ancestors[key]]
        session = next(filter(None, (name_in(each.attributes, *_SESSIONS) for each in lineage)), "")
        session = session or name_in(trace, *_SESSIONS)
        if session.startswith("resp_"):  # some frameworks log the previous response as the conversation
            session = ""
        agent = next((each for each in lineage if each.kind == "agent"), None)
        call.agent = (name_in(agent.attributes, "gen_ai.agent.name", "agent.name") or agent.name) if agent else ""
        if agent and not call.system:  # some frameworks have the prompt only there
            call.system = next(filter(None, (found.system for found, _ in _found(agent))), None)
        call.session, call.aliases = session or span.trace, [span.trace]
        call.id = span.trace if span.container != "spans" else call.session
        if is_lone and not session:
            call.session, call.agent = "", _LONE
        call.is_call, call.is_held = True, call.is_held or session in conversations
        call.task, call.reward, call.results = name_in(trace, "task_id", "metadata.task_id"), reward, results[key]
        call.receipt, call.within = span.receipt, next((each.id for each in lineage if each.kind == "tool"), "")
        if call.is_piece and len(lineage) > 1:
            call.system = call.system or first(unpacked(lineage[1].input), "system")
        yield call


def tool_runs(parts: Sequence[Span], listed: Container[str]) -> list[ToolRun]:
    """In order. A plain span counts if it has the name of a `listed` tool.

    A tool's span within another's is a second tracer's, or the tool's own doing.
    """
    tools = {span.id: span for span in parts if span.kind == "tool" or (not span.kind and span.name in listed)}
    return [run_of(span) for span in sorted(tools.values(), key=lambda span: span.start) if span.parent not in tools]


def _merged(parts: Sequence[Span]) -> dict[str, Span]:
    """By start time. A span may have been exported twice, and its events apart from it."""
    spans: dict[str, Span] = {}
    for number, part in enumerate(parts):
        part = part if part.id or not part.name else replace(part, id=f"#{number}")  # or they would all be one
        other = spans.get(part.id)
        whole = other if other and not part.name else part
        events = other.events + part.events if other and not (other.name and part.name) else part.events
        spans[part.id] = replace(whole, events=events)
    for span in spans.values():
        details = {key: value for event in span.events for key, value in event.items() if key.startswith("gen_ai.")}
        span.attributes = details | ({"events": span.events} if span.events else {}) | span.attributes
    return dict(sorted(spans.items(), key=lambda item: item[1].start))


def _is_model(span: Span) -> bool:
    operation = first(span.attributes, "gen_ai.operation.name", "openinference.span.kind")
    return span.kind == "model" or (not span.kind and not operation and bool(first(span.attributes, *MODEL_KEYS)))


def _found(span: Span) -> list[tuple[Transcript, str]]:
    """What each dialect sees in the attributes."""
    return [(each.from_span(span.attributes), each.title) for each in dialects() if each.from_span]


def _call(span: Span, name: str | None) -> Transcript | None:
    """What the platform shows, completed from the attributes."""
    if span.kind == "tool":
        return None
    if span.name == _TURN_IN_PIECES and span.output is not None:
        shown = first(unpacked(span.input), "messages") or unpacked(span.input) or []
        return Transcript([*filter(is_message, _flat(shown) if shown else ())], span.output, is_piece=True)
    found = _found(span)
    named = {each.title for each in dialects(name)}
    sources = [(call, title) for call, title in found if title in named]
    if span.kind == "model":
        sources.insert(0, (Transcript(span.input, span.output, tools=span.attributes.get("tools")), ""))
    for call, title in sources:
        history = unpacked(call.messages)
        if not history or history == HIDDEN:
            continue
        if (request := None if is_message(history) else request_in(history)) is not None:
            asked = asked_in(request)
            history, call.system, call.tools = asked.messages, call.system or asked.system, call.tools or asked.tools
            call.previous = call.previous or asked.previous
        elif not title and not any(map(is_message, _flat(history))):  # a template's values, say
            if not isinstance(call.messages, str):
                continue
            history = call.messages
        for other, _ in found + sources:
            call.system, call.tools = call.system or other.system, call.tools or other.tools
            call.response, call.call = call.response or other.response, call.call or other.call
        call.messages, call.format = _without_tools(history, call), title
        return call
    return None


def _without_tools(history: Any, call: Transcript) -> Any:
    """Langfuse's handler for LangChain lists the tools as messages."""
    if not isinstance(history, list):
        return history
    is_tool = [
        first(each, "role") == "tool" and len(each) == 2 and _is_definition(each.get("content")) for each in history
    ]
    call.tools = call.tools or [each["content"] for each in compress(history, is_tool)]
    return [each for each, listed in zip(history, is_tool, strict=True) if not listed]


def _is_definition(content: Any) -> bool:
    return bool(first(first(content, "function"), "name") or first(content, "input_schema"))


def _holds_messages(logged: Any) -> bool:
    history = first(unpacked(logged), "messages") or unpacked(logged)
    return bool(history) and any(map(is_message, _flat(history)))


def _flat(history: Any) -> list[Any]:
    items = history if isinstance(history, list) else [history]
    return items[0] if isinstance(items[0], list) else items


def _ancestors(span: Span, spans: dict[str, Span]) -> list[Span]:
    found: dict[str, Span] = {}
    while span.parent and span.parent in spans and span.parent not in found and len(found) < _MOST_ANCESTORS:
        span = spans[span.parent]
        found[span.id] = span
    return list(found.values())


def _until_a_tool(ancestors: list[Span], span: Span) -> Iterator[Span]:
    for ancestor in ancestors:
        if ancestor.kind == "tool" or ancestor is span:
            return
        yield ancestor


def _results(spans: dict[str, Span], calls: set[str]) -> dict[str, list[ToolRun]]:
    """For each call, what the tool spans returned that began after it, beside it or within it."""
    results: dict[str, list[ToolRun]] = {key: [] for key in calls}
    latest: dict[str, str] = {}  # the last call within each span
    for key, span in spans.items():
        is_run = span.kind == "tool" and not (span.parent in spans and spans[span.parent].kind == "tool")
        if key not in calls and not is_run:
            continue
        lineage = [key, *(each.id for each in _until_a_tool(_ancestors(span, spans), span)), ""]
        if key in calls:
            latest |= dict.fromkeys(lineage, key)
        elif call := next(filter(None, map(latest.get, lineage)), None):
            results[call].append(run_of(span))
    return results


def _reward(spans: dict[str, Span], trace: dict[str, Any], note: Note, where: str) -> float | None:
    """Only a score that says it is the outcome: a high `toxicity` is no success."""
    scores: dict[str, Any] = {"reward": first(trace, "reward", "metadata.reward")}
    for span in spans.values():
        scores |= {str(name).lower(): value for name, value in span.scores.items()}
        for holder in (span.attributes, *span.events):
            for prefix in ("gen_ai.evaluation", "evaluation", "annotation"):
                value = first(holder, f"{prefix}.score.value", f"{prefix}.score.label", f"{prefix}.score")
                if value is not None:
                    scores[name_in(holder, f"{prefix}.name").lower() or "score"] = value
    logged = first(scores, *REWARD_NAMES)
    if logged is None and (unused := [name for name, value in scores.items() if value is not None]):
        note("traces whose scores are not used, as none is named `reward` or `success`", f"{unused[0]} in {where}")
    return verdict_of(logged)
