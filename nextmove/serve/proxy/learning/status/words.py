"""The report in words, for the terminal and the page alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

Figure = Mapping[str, Any] | None
Table = tuple[Sequence[str], Sequence[Sequence[str]]]

_SHOWN_TOOLS = 4


def title(agent: Mapping[str, Any]) -> str:
    tools = agent["tools"]
    more = f" and {len(tools) - _SHOWN_TOOLS} more" if len(tools) > _SHOWN_TOOLS else ""
    return f"{agent['upstream_model'] or 'An unnamed LLM'}, with {', '.join(tools[:_SHOWN_TOOLS]) or 'no tools'}{more}"


def facts(agent: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Labels, and what they say."""
    yield "Stage", agent["stage"] + (f" ({agent['cause']})" if agent["cause"] else "")
    if agent["waiting_for"]:
        yield "Waiting for", agent["waiting_for"]
    share = f" ({agent['turns_answered'] / agent['turns']:.1%})" if agent["turns"] else ""
    yield (
        "Turns answered",
        f"{agent['turns_answered']:,} of {agent['turns']:,}{share}, in {agent['episodes']:,} episodes",
    )
    yield "Bill", _bill(agent)
    if agent["turns_answered"]:
        yield "Estimated saving", _saving(agent["saving"])
    if (audits := agent["audits"])["episodes"]:
        counts = f"{audits['needless_calls']:,} of {audits['calls']:,} in {audits['episodes']:,} ungated episodes"
        yield "Needless calls", counts + (f": {_shown(audits['needless'], _percent)}" if audits["needless"] else "")
        saved = (_shown(audits[name], _percent) for name in ("turns_saved", "bill_saved"))
        yield "Would have saved there", "{} of the turns, and {} of the bill".format(*saved)
        if audits["wrong_writes"]:
            yield "Wrong writes there", f"{audits['wrong_writes']:,}"
    if agent["obstructed"] and agent["tools"]:
        yield "Only the LLM could take", f"{agent['obstructed']:,} requests. The latest: {agent['obstacle']}"
    if agent["model"]:
        yield "Model", agent["model"] + (f", after {agent['previous_model']}" if agent["previous_model"] else "")
    if others := agent["other_setups"]:
        answering = sum(setup["stage"] == "answering" for setup in others)
        yield "Other LLMs or tools", f"{len(others)} seen before, with a model answering for {answering}"


def holdout_table(holdout: Mapping[str, Any]) -> Table:
    arms = [holdout[arm] for arm in ("gated", "holdout", "difference")]
    cost = ("Cost", _dollars) if holdout["cost_unit"] == "dollars" else ("Cost, in input tokens", "{:,.0f}".format)
    measures = {"cost": cost, "turns": ("Turns of the LLM", "{:.2f}".format), "success": ("Success", _percent)}
    rows = [("Episodes", *(f"{arm['episodes']:,}, {arm['outcomes']:,} with an outcome" for arm in arms[:2]), "")]
    rows += [(label, *(_shown(arm[name], form) for arm in arms)) for name, (label, form) in measures.items()]
    return ("An episode", "Gated", "Held out", "Difference"), rows


def calls_table(calls: list[Mapping[str, Any]]) -> Table:
    rows = [(moment(call["at"]), call["episode"], call["tool"], call["arguments"]) for call in calls]
    return ("Inserted", "Episode", "Tool", "Arguments"), rows


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}"


def _bill(agent: Mapping[str, Any]) -> str:
    usage = agent["usage"]
    prompt = sum(usage.values()) - usage["output"]
    text = f"{prompt:,} tokens in ({usage['read']:,} from the cache) and {usage['output']:,} out"
    text = (
        f"{text}. No price is known: give --input-price and --output-price"
        if agent["bill"] is None
        else f"{_dollars(agent['bill'])}, for {text}"
    )
    return text + (f". {agent['unmetered']:,} replies reported no usage" if agent["unmetered"] else "")


def _saving(saving: Mapping[str, Any]) -> str:
    amount, form = saving["dollars"] or saving["input_tokens"], _dollars if saving["dollars"] else "{:,.0f}".format
    text = _shown(amount, form) + ("" if saving["dollars"] else " input tokens' worth")
    text += f", or {_shown(saving['share'], _percent)} of the bill" if saving["share"] else ""
    return text if saving["audited"] else f"At most {text}. Audits will narrow it: see --audit-rate"


def _shown(figure: Figure, form: Callable[[float], str]) -> str:
    if figure is None:
        return "unknown"
    return form(figure["value"]) + (" ({} to {})".format(*map(form, figure["interval"])) if figure["interval"] else "")


def _percent(share: float) -> str:
    return f"{share:.1%}"


def _dollars(amount: float) -> str:
    return f"{'-' * (amount < 0)}${abs(amount):,.{2 if abs(amount) >= 1 or not amount else 4}f}"
