"""What the gate can say of a step."""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar


@dataclass(frozen=True, kw_only=True)
class _Result:
    kind: ClassVar[str]
    reason: str
    confidence: float = 0.0  # what was held against a threshold
    probabilities: dict[str, float] = field(default_factory=dict, repr=False)  # empty if the backend failed
    done: float | None = None
    gated: bool = False  # the done gate overruled a choice to reply


@dataclass(frozen=True, kw_only=True)
class Call(_Result):
    """Run this tool with these arguments. No LLM is needed."""

    kind = "call"
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Narrow(_Result):
    """Let an LLM take the step, showing it only these tools. With `cheap`, it need only write the arguments."""

    kind = "narrow"
    tools: tuple[str, ...]
    cheap: bool


@dataclass(frozen=True, kw_only=True)
class Reply(_Result):
    """No tool is needed. Let an LLM write to the user."""

    kind = "reply"


@dataclass(frozen=True, kw_only=True)
class Escalate(_Result):
    """The strong LLM takes the whole step. In shadow mode or an audit, `withheld` is what the gate would have done."""

    kind = "escalate"
    withheld: "Result | None" = None


Result = Call | Narrow | Reply | Escalate


def escalated(result: Result, reason: str) -> Escalate:
    """An `Escalate` in the result's place, with its forecast."""
    return Escalate(reason=reason, confidence=result.confidence, probabilities=result.probabilities, done=result.done)


def result_json(result: Result) -> dict[str, Any]:
    """The result for the wire and the decision log, which have the probabilities elsewhere."""
    own = (each.name for each in fields(result) if each.name not in ("probabilities", "withheld"))
    withheld = {"withheld": result_json(result.withheld)} if isinstance(result, Escalate) and result.withheld else {}
    return {"result": result.kind} | {name: getattr(result, name) for name in own} | withheld
