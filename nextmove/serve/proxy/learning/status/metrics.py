"""The report for Prometheus. Replicas that share a folder all give its totals, so take the maximum and not the sum."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import registry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from nextmove.serve.proxy.learning.ledger.database import Ledger
from nextmove.serve.proxy.learning.status.report import report

STAGES = ("metering", "recording", "training", "shadow", "answering")
_COUNTERS = {
    "episodes": "Episodes that were joined from requests.",
    "turns": "Turns, with a retry counted once.",
    "turns_answered": "Turns that the proxy answered itself.",
    "unmetered": "Replies that reported no usage.",
    "bill_dollars": "The bill, from reported usage.",
}
_GAUGES = {
    "audited_calls": "The model's calls in the ungated episodes that are kept.",
    "needless_calls": "Those of them that the LLM did not make.",
}
_ESTIMATES = {
    "saved_dollars": "The estimated saving.",
    "saved_share": "The estimated saving, as a share of what the bill would have been.",
    "needless_share": "The share of audited calls that were needless.",
    "holdout_cost_difference": "The cost of a gated episode, less that of one held out.",
    "holdout_turns_difference": "The LLM's turns in a gated episode, less those in one held out.",
    "holdout_success_difference": "The success rate of gated episodes, less that of those held out.",
}


class Collector(registry.Collector):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def describe(self) -> list[Metric]:
        return []

    def collect(self) -> Iterator[Metric]:
        agents = {agent["id"]: _flat(agent) for agent in report(self._ledger)["agents"]}
        for kind, table in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, about in table.items():
                family = kind(f"nextmove_agent_{name}", about, labels=["agent"])
                for agent, figures in agents.items():
                    if figures[name] is not None:
                        family.add_metric([agent], figures[name])
                yield family
        for name, about in _ESTIMATES.items():
            family = GaugeMetricFamily(f"nextmove_agent_{name}", about, labels=["agent", "bound"])
            for agent, figure in ((agent, figures[name]) for agent, figures in agents.items() if figures.get(name)):
                for bound, value in zip(
                    ("estimate", "low", "high"), (figure["value"], *(figure["interval"] or ())), strict=False
                ):
                    family.add_metric([agent, bound], value)
            yield family
        stages = GaugeMetricFamily("nextmove_agent_stage", "1 for the agent's stage.", labels=["agent", "stage"])
        tokens = CounterMetricFamily("nextmove_agent_tokens", "Reported usage.", labels=["agent", "kind"])
        for agent, figures in agents.items():
            for stage in STAGES:
                stages.add_metric([agent, stage], figures["stage"] == stage)
            for kind_of_token, count in figures["usage"].items():
                tokens.add_metric([agent, kind_of_token], count)
        yield from (stages, tokens)


def _flat(agent: Mapping[str, Any]) -> dict[str, Any]:
    audits, saving, differences = agent["audits"], agent["saving"], (agent["holdout"] or {}).get("difference", {})
    return {
        **agent,
        "bill_dollars": agent["bill"],
        "audited_calls": audits["calls"],
        "needless_calls": audits["needless_calls"],
        "needless_share": audits["needless"],
        "saved_dollars": saving["dollars"],
        "saved_share": saving["share"],
        **{f"holdout_{name}_difference": figure for name, figure in differences.items()},
    }
