"""The system under test: every setting that the benchmark gives to `train`, `Gate` and `Agent`."""

from pathlib import Path
from typing import Any

from nextmove.agent.llm import LLM
from nextmove.agent.loop import Agent
from nextmove.bench.paper.plan import Plan
from nextmove.bench.world.catalog import TOOL_LIST
from nextmove.bench.world.lookups import LOOKUP_RULES
from nextmove.bench.world.world import World
from nextmove.gate.gate import Gate
from nextmove.model.engine import Model


def train_model(logs: Path, out: Path, plan: Plan, tools: Path | None = None) -> Path:
    from nextmove.train import Settings, train  # not at the top: only training waits for torch

    train([logs], out, Settings(tools=tools, encoder=plan.encoder, device=plan.device, seed=plan.seed))
    return out


def make_gate(backend: Model | str, tau: float, kind: type[Gate] = Gate, **overrides: Any) -> Gate:
    settings: dict[str, Any] = {"rules": LOOKUP_RULES, "done_threshold": 0}  # the done gate is the router's, not R1's
    return kind(backend, TOOL_LIST, tau=tau, **settings | overrides)


def make_agent(gate: Gate, world: World, strong: LLM, cheap: LLM | None, second_opinion: bool) -> Agent:
    return Agent(
        gate, world.functions, strong, cheap, second_opinion=second_opinion, cut_tools=True
    )  # as the paper does
