"""What the gate would have saved on some logs, and whether that is worth having."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nextmove.cost import listed_prices
from nextmove.data.episodes import Episode
from nextmove.evaluate.metrics import intervals
from nextmove.evaluate.replay import Played
from nextmove.gate.bill import Pricing, llm_of, tokens_of, tokens_of_tools
from nextmove.gate.goal import WORTH_IT
from nextmove.gate.results import Call, Narrow, Reply
from nextmove.gate.saving import Saving, summary


class Savings:
    def __init__(self) -> None:
        self._totals: Counter[str] = Counter()
        self._tasks: list[str] = []
        self._rows: list[tuple[int, int, bool]] = []  # each turn's calls, wrong calls, and whether it was saved
        self._savings: list[Saving] = []
        self._promised: dict[str, list[bool]] = defaultdict(list)  # by task, whether each call under a risk was wrong

    def add(self, episode: Episode, turns: Iterable[Played], saving: Saving) -> None:
        """The turns are replayed one by one, as a risk is counted, and the saving over the whole episode."""
        self._savings += [saving] * bool(saving.turns)
        events, tools = episode.events, {tool.name: tool for tool in episode.tools}
        before, schemas = (
            [0, *accumulate(map(tokens_of, events))],
            {name: tokens_of_tools([tool]) for name, tool in tools.items()},
        )
        sizes = [tokens_of(event) for event in events if event.kind == "call"]
        clutter = 0  # what wrong calls have added to the conversation, each taken to be of the episode's usual size
        for turn in turns:
            logged = events[turn.position : turn.position + turn.logged]
            last, calls = turn.steps[-1], turn.calls
            wrong = [step for step in calls if not step.right]
            clutter += len(wrong) * sum(sizes) // max(len(sizes), 1)
            shown = {Narrow.kind: last.shown, Reply.kind: ()}.get(last.kind, schemas)
            # An LLM that was not shown the tool it needs is counted as being asked again, with all of them.
            asked = [shown, *([schemas] if not last.right and last.kind != Call.kind else [])]
            read = before[turn.position] + clutter + sum(map(tokens_of, logged[: len(calls) - len(wrong)]))
            self._totals.update(
                input_tokens=before[turn.position] + sum(schemas.values()),
                input_tokens_left=0 if turn.saved else sum(read + sum(map(schemas.__getitem__, s)) for s in asked),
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
            self._promised[turn.task] += [not step.right for step in calls if step.result["reason"] != WORTH_IT]
            self._rows.append((len(calls), len(wrong), turn.saved))

    def report(self, risk: float | None, goal: str | None, in_money: bool) -> dict[str, Any]:
        """`evaluate`'s `gate`. `risk` is what was promised, if anything."""
        totals, turns, columns = self._totals, len(self._rows), np.array(self._rows, int).reshape(-1, 3).T
        found = summary(self._savings)
        keys = {name: name for name in ("bill_saved", "needless")} | {"turns_saved_with_early_reads": "turns_saved"}
        if goal:  # it makes reads early on purpose
            keys["turns_saved"] = "turns_saved"
        timed, bounds = found["totals"]["seconds"] > 0, intervals(_figures, self._tasks, *columns)
        report: dict[str, Any] = {
            **_figures(*columns),
            **{key: found[name] for key, name in keys.items()},
            "intervals": bounds | {key: found["intervals"][name] for key, name in keys.items()},
            "task_risk": fmean([fmean(wrong) for wrong in self._promised.values() if wrong] or [0]),
            "goal": goal,
            "promised_risk": risk,
            "turns": turns,
            "calls": int(columns[0].sum()),
            "wrong_calls": {kind: totals[kind] for kind in ("recoverable", "irreversible")},
            "input_tokens": totals["input_tokens"],
            "input_tokens_saved": totals["input_tokens"] - totals["input_tokens_left"],
            "cost": _before_and_after(found["totals"], "bill") if in_money else None,
            "seconds": _before_and_after(found["totals"], "seconds") if timed else None,
            "measured_usage": _share(found["totals"]["measured"], turns),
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


def listed_pricing(episodes: Iterable[Episode]) -> Pricing | None:
    """If the logs name the LLM of every turn, and all have listed prices."""
    names = {llm_of(episode, turn) for episode in episodes if episode.successful for turn in episode.turns()}
    listed = {name: prices for name in names if "" not in names and (prices := listed_prices(name))}
    return listed.__getitem__ if names and listed.keys() == names else None


def _figures(calls: ArrayLike, wrong: ArrayLike, saved: ArrayLike) -> dict[str, float]:
    return {
        "coverage": _share(int(np.count_nonzero(calls)), np.size(calls)),
        "risk": _share(np.sum(wrong), np.sum(calls)),
        "turns_saved": _share(np.sum(saved), np.size(calls)),
    }


def _objections(report: Mapping[str, Any]) -> Sequence[str]:
    promised, bill, bounds = report["promised_risk"], report["bill_saved"], report["intervals"]["bill_saved"]
    tests = {
        "it raises the bill": bill < 0,
        "it does not lower the bill": bill == 0,
        "the lower bill could be chance, as its interval is not above zero": bill > 0
        and not (bounds and bounds[0] > 0),
        "more of its calls are wrong than the risk allows": promised is not None and report["task_risk"] > promised,
    }
    return [objection for objection, holds in tests.items() if holds]


def _before_and_after(totals: Mapping[str, float], name: str) -> dict[str, float]:
    return {"without": totals[name], "with": totals[name] - totals[f"{name}_saved"]}


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
