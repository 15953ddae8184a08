"""From what was gathered to the page's HTML."""

from base64 import b64encode
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nextmove.evaluate.report.bills import own_threshold
from nextmove.evaluate.report.live import Live
from nextmove.evaluate.report.plots import reliability_plot, risk_plot
from nextmove.evaluate.report.replayed import Replay
from nextmove.evaluate.report.tallies import NOTCHES, Tallies
from nextmove.evaluate.report.timelines import Row, Timeline, sample
from nextmove.evaluate.verdict import thresholds_in_words, verdict_in_words

_PACKAGE = "nextmove.evaluate.report"
_LIVE_MISTAKES = 20  # timelines with a wrong call that are sure of a place


def render(
    report: Mapping[str, Any], replay: Replay, live: Live, sources: Sequence[str], examples: bool, tau: float | None
) -> str:
    """`report` is what `evaluate` gave, and is empty if there was nothing to score."""
    writes = replay.writes | (live.writes - replay.reads)  # `--tools` may have hints that the log lacks
    fields: dict[str, Any] = {"report": report, "live": live.totals() if live.timelines else None}
    data: dict[str, Any] = {"writes": sorted(writes), "groups": []}
    if live.timelines:
        erring = [place for place, each in enumerate(live.timelines) if any(map(_is_wrong_call, each.rows))]
        data["groups"].append(_group("live", live.timelines, erring[:_LIVE_MISTAKES], examples))
    if report:
        tallies, stored = Tallies(replay.timelines), replay.manifest.gate if replay.manifest else {}
        risk, mistakes = risk_plot(tallies.confidence, tallies.correct, replay.guesses), tallies.mistakes(writes)
        data["groups"].append(_group("replay", replay.timelines, [each.timeline for each in mistakes], examples))
        start, tools = own_threshold(stored, tau), tallies.tools()
        data |= {"start": start, "bills": replay.bills.sweep(start)}
        data |= {"sweep": tallies.sweep(writes), "axes": [risk.width, risk.height, risk.most_risk]}
        fields |= {
            "verdict": [*verdict_in_words(report["gate"])],
            "thresholds": [*thresholds_in_words(stored)] if tau is None else [],
            "plots": {"reliability": reliability_plot(tallies.confidence, tallies.correct), "risk": risk.svg},
            "tools": tools,
            "errors": tallies.errors(),
            "writes_made": sum(tool.calls for tool in tools if tool.name in writes),
            "confusions": tallies.confusions(),
            "mistakes": mistakes if examples else [each._replace(after="") for each in mistakes],
        }
    style, script = (files(_PACKAGE).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    return (
        _environment()
        .get_template("page.html")
        .render(
            fields,
            data=data,
            replay=replay,
            writes=writes,
            sources=sources if examples else (),
            examples=examples,
            tau=tau,
            notches=NOTCHES,
            style=style,
            script=script,
            script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        )
    )


def _environment() -> Environment:
    loader = PackageLoader(_PACKAGE, "")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"percent": "{:.1%}".format, "number": "{:,}".format}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _is_wrong_call(row: Row) -> bool:
    return row.gate is not None and row.gate.kind == "call" and row.gate.right is False


def _group(name: str, timelines: Sequence[Timeline], needed: Collection[int], examples: bool) -> dict[str, Any]:
    chosen = {place: timelines[place] for place in sample(timelines, needed)}
    return {
        "name": name,
        "steps": sum(len(each.rows) for each in timelines),
        "shown": sum(len(each.rows) for each in chosen.values()),
        "timelines": [
            _timeline(f"{name}-{place}", each if examples else each.without_text()) for place, each in chosen.items()
        ],
    }


def _timeline(key: str, timeline: Timeline) -> dict[str, Any]:
    return vars(timeline) | {"key": key, "rows": [*map(_row, timeline.rows)]}


def _row(row: Row) -> dict[str, Any]:
    return row._asdict() | {
        "top": [(name, round(share, 3)) for name, share in row.top],
        "done": None if row.done is None else round(row.done, 3),
        "gate": row.gate and row.gate._asdict(),
    }
