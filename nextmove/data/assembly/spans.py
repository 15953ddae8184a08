"""A span in one shape, from the row of any tracer or platform."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from nextmove.conversation.dialects.flattened import flattened
from nextmove.conversation.failures import decoded
from nextmove.conversation.json_values import first, name_in, unpacked
from nextmove.conversation.receipts import NO_RECEIPT, Receipt, elapsed, moment_of, receipt_in, usage_of

_TRACE_KEYS = ("trace_id", "traceId", "context.trace_id", "root_span_id")
SPAN_KEYS = ("span_id", "spanId", "context.span_id")
_PARENT_KEYS = (
    "parent_span_id",
    "parentSpanId",
    "parent_id",
    "parentId",
    "parentObservationId",
    "parent_run_id",
    "parent_observation_id",
)
START_KEYS = ("start_time", "startTime", "startTimeUnixNano", "start_time_unix_nano", "started_at", "timeUnixNano")
_END_KEYS = ("end_time", "endTime", "endTimeUnixNano", "end_time_unix_nano", "ended_at")
_USAGE = re.compile(r"(?:gen_ai\.usage|llm\.token_count|ai\.usage)\.(.+)")
MODEL_KEYS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "ai.model.id")
TOOL_NAME_KEYS = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_TOOL_SPAN = re.compile(r"(execute_tool |tool[.:]|tool_call[.: ])\s*\w", re.IGNORECASE)
_KIND_KEYS = (
    "gen_ai.operation.name",
    "openinference.span.kind",
    "traceloop.span.kind",
    "ai.operationId",
    "mlflow.spanType",
    "langfuse.observation.type",
    "langsmith.span.kind",
)
_KINDS = dict.fromkeys(
    ("chat", "generate_content", "text_completion", "llm", "chat_model", "generation", "response"), "model"
)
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
    error: Any = None  # what went wrong, where it says
    where: str = ""
    container: str = "spans"
    receipt: Receipt = NO_RECEIPT


def trace_of(row: dict[str, Any]) -> str:
    return name_in(row, *_TRACE_KEYS) or name_in(row.get("context"), "trace_id", "traceId")


def span_of(row: dict[str, Any]) -> Span:
    data = row.get("span_data") or row  # the Agents SDK's own
    metadata = attributes_of(first(row, "metadata", "custom_metadata") or first(row.get("extra"), "metadata"))
    attributes = metadata | attributes_of(metadata.get("attributes")) | attributes_of(row.get("attributes"))
    attributes |= attributes_of({key.removeprefix("attributes."): row[key] for key in row if "." in key})
    attributes |= _decoded(attributes) if "mlflow.spanType" in attributes else {}
    attributes |= {key: data[key] for key in ("tools", "task_id", "reward", "session_id") if data.get(key) is not None}
    if "run_type" in row and "session_id" in row:  # LangSmith's name for a project
        attributes["session_id"] = metadata.get("session_id")
    settings = first(row.get("extra"), "invocation_params") or unpacked(
        first(row, "modelParameters", "model_parameters")
    )
    if tools := first(settings, "tools") or attributes.get("mlflow.chat.tools"):
        attributes["tools"] = tools
    details = unpacked(row.get("span_attributes"))  # Braintrust's
    kinds = [*map(attributes.get, _KIND_KEYS), first(details, "type"), first(data, "type", "run_type", "span_kind")]
    status = first(row.get("status"), "code", "status_code") or first(row, "status_code", "level")
    given, output = _shown(data, attributes)
    kind = next((_KINDS[word] for kind in kinds if (word := str(kind).lower()) in _KINDS), "")
    name = name_in(data, "name") or name_in(details, "name")
    is_tool = first(attributes, *TOOL_NAME_KEYS) or _TOOL_SPAN.match(name)
    is_tool = is_tool or (first(data, "run_type") is None and tool_message(output))
    return Span(
        name_in(attributes, "mlflow.traceRequestId") or trace_of(row),
        name_in(row, *SPAN_KEYS) or name_in(row.get("context"), "span_id", "spanId") or name_in(row, "id", "run_id"),
        name_in(row, *_PARENT_KEYS) or str((row.get("span_parents") or [""])[0]),
        name,
        start_of(first(row, *START_KEYS) or first(unpacked(row.get("metrics")), "start") or row.get("created")),
        kind or ("tool" if is_tool else ""),
        attributes,
        [
            {"event.name": event.get("name", event.get("event_name"))} | attributes_of(event.get("attributes"))
            for event in first(row, "events", "span_events") or ()
        ],
        given,
        output,
        scores_of(row.get("scores")),
        failed=bool(row.get("error") or "error.type" in attributes) or status == 2 or str(status).endswith("ERROR"),
        error=first(row, "error", "statusMessage", "status_message") or first(row.get("status"), "message"),
        container="Braintrust" if "root_span_id" in row else "Langfuse" if _is_observation(row) else "spans",
        receipt=_receipt(row, attributes).over(receipt_in(data)),
    )


def tool_message(output: Any) -> dict[str, Any] | None:
    """LangChain's tools return a message, which tracers log whole."""
    if isinstance(output, str) and '"tool_call_id' not in output:
        return None
    for key in ("output", "kwargs"):
        output = first(output := unpacked(output), key) or output
    return output if isinstance(output, dict) and "tool_call_id" in output and "content" in output else None


def _shown(row: dict[str, Any], attributes: dict[str, Any]) -> tuple[Any, Any]:
    """The input and the output. MLflow 2 also has them in chat form, as one list."""
    messages = attributes.get("mlflow.chat.messages")
    if isinstance(messages, list) and len(messages) > 1 and first(messages[-1], "role") == "assistant":
        return messages[:-1], messages[-1]
    given = first(row, "input", "inputs") or first(attributes, "mlflow.spanInputs", "langfuse.observation.input")
    output = first(row, "output", "outputs")
    return given, first(attributes, "mlflow.spanOutputs", "langfuse.observation.output") if output is None else output


def _decoded(attributes: dict[str, Any]) -> dict[str, Any]:
    """MLflow writes each value as JSON text, a string included."""
    return {key: decoded(value) for key, value in attributes.items() if isinstance(value, str)}


def _receipt(row: dict[str, Any], attributes: dict[str, Any]) -> Receipt:
    counts = {found[1]: attributes[found[0]] for found in map(_USAGE.fullmatch, attributes) if found}
    usage = usage_of(counts or attributes.get("mlflow.chat.tokenUsage"), is_whole_prompt=True)
    metrics = unpacked(row.get("metrics"))  # Braintrust's
    start = moment_of(first(row, *START_KEYS) or first(metrics, "start"))
    end = moment_of(first(row, *_END_KEYS) or first(metrics, "end"))
    return Receipt(
        usage,
        name_in(attributes, *MODEL_KEYS, "mlflow.llm.model", "ls_model_name", "model"),
        start,
        elapsed(start, end),
    )


def _is_observation(row: dict[str, Any]) -> bool:
    return "type" in row and (("traceId" in row and "spanId" not in row) or "parent_observation_id" in row)


def scores_of(scores: Any) -> dict[str, Any]:
    if isinstance(scores := unpacked(scores), list):
        return {score["name"]: first(score, "value", "stringValue") for score in scores if isinstance(score, dict)}
    return scores or {}


def attributes_of(logged: Any) -> dict[str, Any]:
    if isinstance(logged := unpacked(logged), list):
        return {entry["key"]: value_of(entry.get("value")) for entry in logged}
    return (
        {key: value for key, value in flattened(logged).items() if value is not None}
        if isinstance(logged, dict)
        else {}
    )


def value_of(typed: Any) -> Any:
    """OTLP wraps each value in its type, and writes whole numbers as text."""
    if not isinstance(typed, dict) or len(typed) != 1:
        return typed or None
    [(kind, value)] = typed.items()
    if kind.startswith("array"):
        return [value_of(each) for each in value.get("values") or ()]
    if kind.startswith("kvlist"):
        return attributes_of(value.get("values") or [])
    return int(value) if kind.startswith("int") else value


def start_of(time: Any) -> float:
    """Only the order matters, so a number's unit does not."""
    if isinstance(time, list):  # JavaScript's seconds and nanoseconds
        return float(time[0] + time[1] / 1e9)
    with suppress(ValueError):
        return int(time or 0) if isinstance(time, str | None) else time + 0
    with suppress(ValueError):
        return float(time)
    moment = datetime.fromisoformat(time)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
