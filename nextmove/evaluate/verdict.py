"""The gate's thresholds and its replay, in plain words."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from nextmove.gate.goal import Goal
from nextmove.gate.policy import Policy

_KINDS = {"read": "Reads", "write": "Writes", "stop": "Replies"}
_UNSUPPORTED = "Its data cannot support its risk: add tasks, or use --goal cost"


def thresholds_in_words(gate: Mapping[str, Any], by_members: bool = False) -> Iterator[str]:
    """From a manifest's `gate`. `by_members` says that the model's members were replayed, and not the whole model."""
    if "risk" in gate:
        yield from _risk_in_words(gate, by_members)
    if "goal" in gate:
        yield from _goal_in_words(gate["goal"])


def _goal_in_words(goal: Mapping[str, Any]) -> Iterator[str]:
    found = goal["held_out"]
    yield f"The gate, for the goal of {goal['name']}, from {found['tasks']} held-out tasks, with 95% intervals:"
    if goal["rule"]:
        yield f"  Expected saving: {_share(found, 'bill_saved')} of the bill, with prompt caching."
        yield f"  LLM turns saved: {_share(found, 'turns_saved')}."
        yield f"  Needless reads: {_share(found, 'needless')} of its calls, under a cap of {goal['needless']:.0%}."
        yield "  A goal makes no write, and promises no risk."
    elif not found["totals"]["calls"]:
        yield "  It stays off: no read is likely enough. Check the tools' `readOnlyHint`, or train on more tasks."
    elif (bounds := found["intervals"]["bill_saved"]) and bounds[0] > 0:
        yield f"  It stays off: {_share(found, 'needless')} of its reads would be needless."
        yield f"  Train on more tasks, or raise --max-needless from {goal['needless']:.2f}."
    else:
        yield f"  It stays off: a saving of {_share(found, 'bill_saved')} of the bill could be none. Add tasks."


def _share(figures: Mapping[str, Any], name: str) -> str:
    interval = figures["intervals"][name]
    return f"{figures[name]:.1%}" + (" ({:.1%} to {:.1%})".format(*interval) if interval else "")


def _risk_in_words(gate: Mapping[str, Any], by_members: bool) -> Iterator[str]:
    thresholds, held_out = gate["thresholds"], gate["held_out"]
    yield (
        f"The gate, for a risk of {gate['risk']:g} in an average task with 90% confidence, "
        f"from {held_out['tasks']} held-out tasks:"
    )
    for kind, title in _KINDS.items():
        if thresholds[kind] is not None:
            yield f"  {title}: from a probability of {thresholds[kind]:.3f}."
        elif kind not in held_out["tasks_needed"]:
            yield f"  {title}: never, as there is no --write-risk."
        elif kind == "read" and not held_out.get("reads", True):
            yield f"  {title}: never. It found none to make. Mark the tools that only read with a `readOnlyHint`."
        elif needed := held_out["tasks_needed"][kind]:
            yield f"  {title}: never. There is too little data to keep the promise; roughly {needed} tasks would do."
        else:
            yield f"  {title}: never. Too few are confident and right; train on more tasks, or accept a higher risk."
    if thresholds["read"] is None and "goal" not in gate:
        yield "  A needless read costs only a few tokens: `--goal cost` lowers the bill with no promise of a risk."
    if replace(Policy.stored(gate, {}), goal=None).idle:
        yield "  So the gate escalates everything" + (" but the goal's reads." if Goal.stored(gate) else ".")
        return
    if by_members:
        yield "  The bound is on the model's five members. `calibrate --risk` on new tasks bounds their served mean."
    yield f"  The done gate is {'on' if thresholds['done'] else 'off: on these logs it does not help'}."
    if thresholds["shortlist"] is None:
        yield f"  No shortlists: too few tasks to hold the right tool at a rate of {gate['shortlist_rate']:g}."
    yield f"  On those tasks it saves {held_out['turns_saved']:.1%} of the LLM's turns."


def verdict_in_words(gate: Mapping[str, Any]) -> Iterator[str]:
    """From `evaluate`'s `gate`."""
    share = partial(_share, gate)
    if not gate["turns"]:
        yield "\nNo verdict on the gate: no step of these logs is a fair sample. Log in shadow mode, or with audits."
        return
    wrong, replies, lists = gate["wrong_calls"], gate["replies"], gate["shortlists"]
    yield f"\nThe gate, replayed over {gate['turns']} LLM turns:"
    yield f"  {gate['call_turns']:.1%} of them call a tool, and {gate['write_turns']:.1%} make a write."
    if gate["idle"]:
        remedy = "Train with --goal cost, or --risk"
        if gate["goal"] or gate["promised_risk"]:
            remedy = "Its data showed no saving: add tasks" if gate["goal"] else _UNSUPPORTED
        if gate["write_turns"] == gate["call_turns"] > 0:
            remedy = "Every call counts as a write: mark those tools that only read with a `readOnlyHint`"
        yield f"Verdict: the gate would not pay, as the model has no thresholds. {remedy}."
        return
    yield f"  It makes a call in {share('coverage')} of the turns, {gate['calls']} calls in all."
    yield f"  Wrong calls, which the agent did not make in that turn: {share('risk')}."
    yield f"  Of those, {wrong['recoverable']} are recoverable reads and {wrong['irreversible']} irreversible writes."
    if gate["promised_risk"] is not None:
        calls, promised = "the calls that are not the goal's" if gate["goal"] else "its calls", gate["promised_risk"]
        yield f"  In an average task {gate['task_risk']:.1%} of {calls} are wrong, against a promise of {promised:.1%}."
    yield f"  Needless reads, which the agent did not make before its next write either: {share('needless')}."
    yield f"  It says to reply in {replies['share']:.1%} of the turns; in {replies['early']} the agent made a call."
    if lists["share"]:
        yield (
            f"  It narrows {lists['share']:.1%} of the turns, to {lists['mean_size']:.1f} tools on average. "
            f"An LLM that needs a tool is shown it {lists['tool_shown']:.1%} of the time."
        )
    counted = (
        f"{gate['measured_usage']:.0%} of the turns have logged usage"
        if gate["measured_usage"]
        else "tokens are estimated"
    )
    yield f"  LLM turns saved: {share('turns_saved')}."
    yield f"  Bill saved: {share('bill_saved')}, with prompt caching; {counted}."
    if cost := gate["cost"]:
        yield f"  These logs cost {cost['without']:,.2f}, and with the gate {cost['with']:,.2f}."
    else:
        yield "  For the cost in money, give --llm, or --input-price and --output-price."
    if seconds := gate["seconds"]:
        yield f"  Waiting for the LLM: {seconds['without']:,.0f} s, and with the gate {seconds['with']:,.0f} s."
    yield "A replay measures agreement with the log, and not whether tasks succeed."
    yield "Verdict: the gate would " + ("pay." if gate["pays"] else f"not pay: {'; '.join(gate['objections'])}.")
