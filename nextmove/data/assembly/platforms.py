"""The records that hold spans: OTLP, and the exports of Langfuse, MLflow, LangSmith, Braintrust and the Agents SDK."""

from collections.abc import Iterator
from typing import Any

from nextmove.conversation.json_values import first, name_in, unpacked
from nextmove.data.assembly.spans import (
    SPAN_KEYS,
    START_KEYS,
    Span,
    attributes_of,
    scores_of,
    span_of,
    start_of,
    trace_of,
    value_of,
)

_OTLP = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_MARKS = frozenset({*SPAN_KEYS, "context", "span_data", "run_type", "parentObservationId", "parent_observation_id"})


def spans_in(record: dict[str, Any]) -> list[Span] | None:
    """None unless the record is a span, or holds some."""
    if isinstance(groups := first(record, *_OTLP), list):
        return [span for group in groups for span in _otlp(group)]
    if any(isinstance(first(each, "observations"), list) for each in (record, record.get("trace"))):
        return _langfuse(record)
    if (spans := _mlflow(record) or _langfuse_row(record)) is not None:
        return spans
    if record.get("object") == "trace":
        return []
    is_observation = ("traceId" in record and "startTime" in record) or {"trace_id", "start_time", "type"} <= {*record}
    if _MARKS.isdisjoint(record) and not is_observation:
        return None
    if "messages" in record or "request" in record or not (trace_of(record) and (span := span_of(record)).id):
        return None
    children = ({"trace_id": span.trace, "parent_run_id": span.id} | run for run in record.get("child_runs") or ())
    return [span, *(each for child in children for each in spans_in(child) or ())]


def _otlp(group: dict[str, Any]) -> Iterator[Span]:
    for scope in first(group, *_SCOPES) or ():
        yield from map(span_of, scope.get("spans") or ())
        for log in first(scope, "logRecords", "log_records") or ():
            name = name_in(log, "eventName", "event_name")
            event = {"event.name": name} | attributes_of(log.get("attributes"))
            body = unpacked(value_of(log.get("body")))
            span = Span(trace_of(log), name_in(log, *SPAN_KEYS), start=start_of(first(log, *START_KEYS)))
            span.events.append(event | (body if isinstance(body, dict) else {}))
            yield span


def _langfuse(record: dict[str, Any]) -> list[Span]:
    trace = record.get("trace") or record
    rows = record.get("observations") or trace.get("observations") or []
    if not all(isinstance(row, dict) for row in rows):
        raise ValueError("its observations are only ids; export them too")
    name = name_in(trace, "id") or next(map(trace_of, rows), "")
    head = _langfuse_trace(trace, name)
    head.scores = scores_of(trace.get("scores") or record.get("scores"))
    return [head, *(span_of({"traceId": name} | row) for row in rows)]


def _langfuse_trace(trace: dict[str, Any], name: str) -> Span:
    session = first(trace, "sessionId", "session_id")
    return Span(name, attributes=attributes_of(trace.get("metadata")) | {"langfuse.session.id": session})


def _langfuse_row(row: dict[str, Any]) -> list[Span] | None:
    """A bulk export has its traces and their scores in files beside those of the observations."""
    if "timestamp" not in row or not first(row, "project_id", "projectId"):
        return None
    if first(row, "data_type", "dataType") and "name" in row:
        value = {"name": row["name"], "value": first(row, "value", "string_value", "stringValue")}
        trace = trace_of(row)
        return [Span(trace, f"score {name_in(row, 'id')}", scores=scores_of([value]))] if trace else []
    if trace_of(row) or row.keys().isdisjoint({"bookmarked", "release", "tags"}):
        return None
    head = _langfuse_trace(row, name_in(row, "id"))
    head.input, head.output, head.container = row.get("input"), row.get("output"), "Langfuse"
    return [head]


def _mlflow(record: dict[str, Any]) -> list[Span] | None:
    """As `Trace.to_json` writes it, or as a row of `search_traces`, which has that under `trace`."""
    trace = unpacked(record.get("trace")) if "spans" in record and "trace" in record else record
    rows = unpacked(first(first(trace, "data"), "spans") or record.get("spans"))
    if not isinstance(rows, list) or not any("mlflow." in str(key) for row in rows[:1] for key in _own_attributes(row)):
        return None
    info, spans = first(trace, "info") or record, [*map(span_of, rows)]
    details = attributes_of(info.get("tags")) | attributes_of(first(info, "trace_metadata", "request_metadata"))
    feedback = (each for each in unpacked(info.get("assessments")) or () if each.get("valid", True))
    scores = {name_in(each, "assessment_name", "name"): first(each.get("feedback"), "value") for each in feedback}
    head = Span(spans[0].trace, attributes=details | {"session.id": details.get("mlflow.trace.session")}, scores=scores)
    return [head, *spans]


def _own_attributes(row: Any) -> dict[str, Any]:
    return attributes if isinstance(attributes := unpacked(first(row, "attributes")), dict) else {}
