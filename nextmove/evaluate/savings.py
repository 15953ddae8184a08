"""What the gate would have saved on some logs, and whether that is worth having."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nextmove.conversation.events import Event, Tool
from nextmove.conversation.openai_chat import as_text
from nextmove.data.episodes import Episode
from nextmove.evaluate.metrics import intervals
from nextmove.evaluate.replay import Played
from nextmove.gate.results import Call, Narrow, Reply

_CHARACTERS_A_TOKEN = 4
_WORTHWHILE = 0.05  # the share of the turns or of the input tokens below which a gate is not worth its upkeep


class Prices(NamedTuple):
    """For a million tokens."""

    input: float | None = None
    output: float | None = None


NO_PRICES = Prices()


class Savings:
    def __init__(self) -> None:
        self._totals: Counter[str] = Counter()
        self._tasks: list[str] = []
        self._rows: list[tuple[int, int, bool]] = []  # each turn's calls, wrong calls, and whether it was saved

    def add(self, episode: Episode, turns: Iterable[Played]) -> None:
        events, tools = episode.events, {tool.name: tool for tool in episode.tools}
        before, schemas = [0, *accumulate(map(_tokens, events))], {name: _size(tool) for name, tool in tools.items()}
        sizes = [_tokens(event) for event in events if event.kind == "call"]
        clutter = 0  # what wrong calls have added to the conversation, each taken to be of the episode's usual size
        for turn in turns:
            logged = events[turn.position : turn.position + turn.logged]
            last, calls = turn.steps[-1], turn.calls
            wrong = [step for step in calls if not step.right]
            clutter += len(wrong) * sum(sizes) // max(len(sizes), 1)
            shown = {Narrow.kind: last.shown, Reply.kind: ()}.get(last.kind, schemas)
            # An LLM that was not shown the tool it needs is counted as being asked again, with all of them.
            asked = [shown, *([schemas] if not last.right and last.kind != Call.kind else [])]
            read = before[turn.position] + clutter + sum(map(_tokens, logged[: len(calls) - len(wrong)]))
            written = sum(map(_written, logged or events[turn.position : turn.position + 1]))
            self._totals.update(
                input_tokens=before[turn.position] + sum(schemas.values()),
                input_tokens_left=0 if turn.saved else sum(read + sum(map(schemas.__getitem__, s)) for s in asked),
                output_tokens=written,
                output_tokens_left=0 if turn.saved else written,
                recoverable=sum(not step.write for step in wrong),
                irreversible=sum(step.write for step in wrong),
                write_turns=any(call.kind == "call" and not tools[call.tool].read_only for call in logged),
                call_turns=turn.logged > 0,
                replies=last.kind == Reply.kind,
                early_replies=last.kind == Reply.kind and not last.right,
                shortlists=last.kind == Narrow.kind,
                shortlisted=len(last.shown),
                needing_a_tool=last.kind not in (Call.kind, Reply.kind) and last.mass is not None,
                hidden=last.kind == Narrow.kind and not last.right,
                done_gate=last.runner_up_right is not None,
                done_gate_helps=bool(last.runner_up_right),
                done_gate_harms=last.runner_up_right is not None and last.mass is None,
            )
            self._tasks.append(turn.task)
            self._rows.append((len(calls), len(wrong), turn.saved))

    def report(self, risk: float | None, prices: Prices) -> dict[str, Any]:
        """`evaluate`'s `gate`. `risk` is what was promised, if anything."""
        totals, turns, columns = self._totals, len(self._rows), np.array(self._rows, int).reshape(-1, 3).T
        report: dict[str, Any] = {
            **_figures(*columns),
            "intervals": intervals(_figures, self._tasks, *columns),
            "promised_risk": risk,
            "turns": turns,
            "calls": int(columns[0].sum()),
            "wrong_calls": {kind: totals[kind] for kind in ("recoverable", "irreversible")},
            "input_tokens": totals["input_tokens"],
            "input_tokens_saved": totals["input_tokens"] - totals["input_tokens_left"],
            "cost": _cost(totals, prices),
            "call_turns": _share(totals["call_turns"], turns),
            "write_turns": _share(totals["write_turns"], turns),
            "replies": {"share": _share(totals["replies"], turns), "early": totals["early_replies"]},
            "shortlists": {
                "share": _share(totals["shortlists"], turns),
                "mean_size": _share(totals["shortlisted"], totals["shortlists"]),
                "tool_shown": 1 - _share(totals["hidden"], totals["needing_a_tool"]),
            },
            "done_gate": {
                "applies": totals["done_gate"],
                "runner_up_right": totals["done_gate_helps"],
                "reply_right": totals["done_gate_harms"],
            },
        }
        objections = _objections(report)
        return report | {"pays": not objections, "objections": objections}


def _figures(calls: ArrayLike, wrong: ArrayLike, saved: ArrayLike) -> dict[str, float]:
    return {
        "coverage": _share(int(np.count_nonzero(calls)), np.size(calls)),
        "risk": _share(np.sum(wrong), np.sum(calls)),
        "turns_saved": _share(np.sum(saved), np.size(calls)),
    }


def _objections(report: Mapping[str, Any]) -> Sequence[str]:
    promised, tokens = report["promised_risk"], _share(report["input_tokens_saved"], report["input_tokens"])
    tests = {
        f"it saves under {_WORTHWHILE:.0%} of the turns and of the tokens": max(report["turns_saved"], tokens)
        < _WORTHWHILE,
        "its mistakes add more tokens than it saves": tokens < 0,
        "more of its calls are wrong than the risk allows": promised is not None and report["risk"] > promised,
    }
    return [objection for objection, holds in tests.items() if holds]


def _cost(totals: Mapping[str, int], prices: Prices) -> dict[str, float] | None:
    if prices == NO_PRICES:
        return None
    return {
        name: (
            (prices.input or 0) * totals[f"input_tokens{end}"] + (prices.output or 0) * totals[f"output_tokens{end}"]
        )
        / 1e6
        for name, end in (("without", ""), ("with", "_left"))
    }


def _tokens(event: Event) -> int:
    return sum(map(len, event)) // _CHARACTERS_A_TOKEN


def _written(event: Event) -> int:
    return _tokens(event._replace(text="") if event.kind == "call" else event)


def _size(tool: Tool) -> int:
    return len(as_text([tool.name, tool.description, tool.parameters])) // _CHARACTERS_A_TOKEN


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
