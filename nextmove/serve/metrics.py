"""What `/metrics` reports. No label holds anything that a caller wrote."""

import os
from collections.abc import Iterable

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

from nextmove.conversation.events import Tool
from nextmove.gate.audit import LiveRisk
from nextmove.gate.results import Call, Narrow, Result
from nextmove.model.questions import Answer

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # where worker processes add up their figures

REQUESTS = Counter("nextmove_requests", "Requests, by route and status.", ["route", "status"])
LATENCY = Histogram("nextmove_request_seconds", "Time from a request's headers to its response.", ["route"])
QUEUE = Gauge("nextmove_queue_depth", "Requests accepted and not yet answered.", multiprocess_mode="livesum")
RELOADS = Counter("nextmove_reloads", "Reloads of the model folder, by outcome.", ["outcome"])
_CACHE_HITS = Counter("nextmove_cache_hits", "Texts whose vectors were in the cache.")
_CACHE_MISSES = Counter("nextmove_cache_misses", "Texts that had to be encoded.")
_CONFIDENCE = Histogram(
    "nextmove_confidence",
    "The confidence of choice and score answers.",
    ["type", "calibrated"],
    buckets=[tenth / 10 for tenth in range(1, 11)],
)
_RESULTS = Counter("nextmove_gate_results", "The gate's own results.", ["result", "tool", "withheld"])
_AUDITED = Gauge("nextmove_audited_calls", "Withheld calls in the live risk.", multiprocess_mode="livesum")
_WRONG = Gauge("nextmove_audited_wrong_calls", "Those that the LLM did not make.", multiprocess_mode="livesum")
_LIVE_RISK = Gauge("nextmove_live_risk", "The share of audited calls that were wrong.", multiprocess_mode="livemax")
_DRIFTED = Gauge("nextmove_drifted", "1 if the live risk is clearly above the promise.", multiprocess_mode="livemax")


def count_cache(hits: int, misses: int) -> None:
    _CACHE_HITS.inc(hits)
    _CACHE_MISSES.inc(misses)


def count_answers(answers: Iterable[Answer]) -> None:
    for answer in answers:
        if "confidence" in answer:
            _CONFIDENCE.labels(answer["type"], str(answer["x_calibrated"]).lower()).observe(answer["confidence"])


def count_result(result: Result, withheld: bool, known: Iterable[Tool]) -> None:
    """A caller can name any tool, so only the model's own get a label."""
    tool = result.tool if isinstance(result, Call) else result.tools[0] if isinstance(result, Narrow) else ""
    label = tool if not tool or any(each.name == tool for each in known) else "(other)"
    _RESULTS.labels(result.kind, label, str(withheld).lower()).inc()


def show_risk(live: LiveRisk) -> None:
    _AUDITED.set(live.calls)
    _WRONG.set(live.wrong)
    _LIVE_RISK.set(live.risk or 0)
    _DRIFTED.set(live.drifted)


def exposition() -> bytes:
    if SHARED_FOLDER not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    return generate_latest(registry)
