"""Spans in one shape: from OTLP, flat lists, and the exports of Langfuse, Braintrust, LangSmith and the Agents SDK."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from nextmove.conversation.dialects.flattened import flattened
from nextmove.conversation.json_values import first, name_in, unpacked
from nextmove.conversation.receipts import NO_RECEIPT, Receipt, elapsed, moment_of, receipt_in, usage_of

_OTLP = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_TRACE_KEYS = ("trace_id", "traceId", "context.trace_id", "root_span_id")
_SPAN_KEYS = ("span_id", "spanId", "context.span_id")
_PARENT_KEYS = ("parent_span_id", "parentSpanId", "parent_id", "parentId", "parentObservationId", "parent_run_id")
_START_KEYS = ("start_time", "startTime", "startTimeUnixNano", "start_time_unix_nano", "started_at", "timeUnixNano")
_END_KEYS = ("end_time", "endTime", "endTimeUnixNano", "end_time_unix_nano", "ended_at")
_USAGE = re.compile(r"(?:gen_ai\.usage|llm\.token_count|ai\.usage)\.(.+)")
MODEL_KEYS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "ai.model.id")
_MARKS = frozenset({*_SPAN_KEYS, "context", "span_data", "run_type", "parentObservationId"})
_KIND_KEYS = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind", "ai.operationId")
_KINDS = dict.fromkeys(("chat", "generate_content", "text_completion", "llm", "generation", "response"), "model")
_KINDS |= dict.fromkeys(("execute_tool", "tool", "function", "ai.toolcall"), "tool")
_KINDS |= dict.fromkeys(("invoke_agent", "agent"), "agent")


@dataclass
class Span:
    trace: str
    id: str = ""
    parent: str = ""
    name: str = ""
    start: float = 0
    kind: str = ""  # "model", "tool" or "agent", where it says so
    attributes: dict[str, Any] = field(default_factory=dict)
    events: list[dict[str, Any]] = field(default_factory=list)  # each with its `event.name`
    input: Any = None  # as a platform shows it, in any dialect
    output: Any = None
    scores: dict[str, Any] = field(default_factory=dict)
    failed: bool = False
    container: str = "spans"
    receipt: Receipt = NO_RECEIPT


def spans_in(record: dict[str, Any]) -> list[Span] | None:
    """None unless the record is a span, or holds some."""
    if isinstance(groups := first(record, *_OTLP), list):
        return [span for group in groups for span in _otlp(group)]
    if any(isinstance(first(each, "observations"), list) for each in (record, record.get("trace"))):
        return _langfuse(record)
    if record.get("object") == "trace":
        return []
    if _MARKS.isdisjoint(record) and not ("traceId" in record and "startTime" in record):
        return None
    has_ids = _trace(record) and (name_in(record, *_SPAN_KEYS, "id") or name_in(record.get("context"), "span_id"))
    return [_span(record)] if has_ids and "messages" not in record and "request" not in record else None


def _trace(row: dict[str, Any]) -> str:
    return name_in(row, *_TRACE_KEYS) or name_in(row.get("context"), "trace_id", "traceId")


def _otlp(group: dict[str, Any]) -> Iterator[Span]:
    for scope in first(group, *_SCOPES) or ():
        yield from map(_span, scope.get("spans") or ())
        for log in first(scope, "logRecords", "log_records") or ():
            name = name_in(log, "eventName", "event_name")
            event = {"event.name": name} | _attributes(log.get("attributes"))
            body = unpacked(_value(log.get("body")))
            span = Span(_trace(log), name_in(log, *_SPAN_KEYS), start=_seconds(first(log, *_START_KEYS)))
            span.events.append(event | (body if isinstance(body, dict) else {}))
            yield span


def _langfuse(record: dict[str, Any]) -> list[Span]:
    trace = record.get("trace") or record
    rows = record.get("observations") or trace.get("observations") or []
    if not all(isinstance(row, dict) for row in rows):
        raise ValueError("its observations are only ids; export them too")
    name = name_in(trace, "id") or next(map(_trace, rows), "")
    attributes = _attributes(trace.get("metadata")) | {"langfuse.session.id": trace.get("sessionId")}
    scores = _scores(trace.get("scores") or record.get("scores"))
    return [Span(name, attributes=attributes, scores=scores), *(_span({"traceId": name} | row) for row in rows)]


def _span(row: dict[str, Any]) -> Span:
    data = row.get("span_data") or row  # the Agents SDK's own
    metadata = _attributes(row.get("metadata") or first(row.get("extra"), "metadata"))
    attributes = metadata | _attributes(metadata.get("attributes")) | _attributes(row.get("attributes"))
    attributes |= _attributes({key.removeprefix("attributes."): row[key] for key in row if "." in key})
    attributes |= {key: data[key] for key in ("tools", "task_id", "reward") if data.get(key) is not None}
    if tools := first(first(row.get("extra"), "invocation_params"), "tools"):
        attributes["tools"] = tools
    details = unpacked(row.get("span_attributes"))  # Braintrust's
    kinds = [*map(attributes.get, _KIND_KEYS), first(details, "type"), first(data, "type", "run_type", "span_kind")]
    status = first(row.get("status"), "code", "status_code") or first(row, "status_code", "level")
    return Span(
        _trace(row),
        name_in(row, *_SPAN_KEYS) or name_in(row.get("context"), "span_id", "spanId") or name_in(row, "id"),
        name_in(row, *_PARENT_KEYS) or str((row.get("span_parents") or [""])[0]),
        name_in(data, "name") or name_in(details, "name"),
        _seconds(first(row, *_START_KEYS) or first(unpacked(row.get("metrics")), "start") or row.get("created")),
        next((_KINDS[name] for kind in kinds if (name := str(kind).lower()) in _KINDS), ""),
        attributes,
        [
            {"event.name": event.get("name", event.get("event_name"))} | _attributes(event.get("attributes"))
            for event in first(row, "events", "span_events") or ()
        ],
        first(data, "input", "inputs"),
        first(data, "output", "outputs"),
        _scores(row.get("scores")),
        failed=bool(row.get("error") or "error.type" in attributes) or status == 2 or str(status).endswith("ERROR"),
        container="Braintrust" if "root_span_id" in row else "Langfuse" if _is_observation(row) else "spans",
        receipt=_receipt(row, attributes).over(receipt_in(data)),
    )


def _receipt(row: dict[str, Any], attributes: dict[str, Any]) -> Receipt:
    counts = {found[1]: attributes[found[0]] for found in map(_USAGE.fullmatch, attributes) if found}
    usage = usage_of(counts or attributes.get("mlflow.chat.tokenUsage"), is_whole_prompt=True)
    metrics = unpacked(row.get("metrics"))  # Braintrust's
    start = moment_of(first(row, *_START_KEYS) or first(metrics, "start"))
    end = moment_of(first(row, *_END_KEYS) or first(metrics, "end"))
    return Receipt(usage, name_in(attributes, *MODEL_KEYS, "ls_model_name", "model"), start, elapsed(start, end))


def _is_observation(row: dict[str, Any]) -> bool:
    return "traceId" in row and "type" in row and "spanId" not in row


def _scores(scores: Any) -> dict[str, Any]:
    if isinstance(scores := unpacked(scores), list):
        return {score["name"]: first(score, "value", "stringValue") for score in scores if isinstance(score, dict)}
    return scores or {}


def _attributes(logged: Any) -> dict[str, Any]:
    if isinstance(logged := unpacked(logged), list):
        return {entry["key"]: _value(entry.get("value")) for entry in logged}
    return (
        {key: value for key, value in flattened(logged).items() if value is not None}
        if isinstance(logged, dict)
        else {}
    )


def _value(typed: Any) -> Any:
    """OTLP wraps each value in its type, and writes whole numbers as text."""
    if not isinstance(typed, dict) or len(typed) != 1:
        return typed or None
    [(kind, value)] = typed.items()
    if kind.startswith("array"):
        return [_value(each) for each in value.get("values") or ()]
    if kind.startswith("kvlist"):
        return _attributes(value.get("values") or [])
    return int(value) if kind.startswith("int") else value


def _seconds(time: Any) -> float:
    """Only the order matters, so a number's unit does not."""
    if isinstance(time, list):  # JavaScript's seconds and nanoseconds
        return float(time[0] + time[1] / 1e9)
    with suppress(ValueError):
        return int(time or 0) if isinstance(time, str | None) else time + 0
    with suppress(ValueError):
        return float(time)
    moment = datetime.fromisoformat(time)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
