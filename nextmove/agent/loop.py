"""The reference agent loop: the gate says who takes each step, and the user's functions run its calls."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

from nextmove.agent.calls import Functions, ToolCall, call_message, calls_of, result_of, text_of, with_ids
from nextmove.agent.checking import checked_count, checked_functions, checked_llms, checked_messages, checked_switch
from nextmove.agent.llm import LLM, Completion, Message, Tools, as_completion, prices_of
from nextmove.agent.runs import Author, Run, Taken, charge, kept_on_error
from nextmove.conversation import openai_chat
from nextmove.conversation.events import REPLY
from nextmove.conversation.states import read_state
from nextmove.conversation.tools import openai_tool
from nextmove.errors import NextmoveError
from nextmove.gate.checks import fault
from nextmove.gate.gate import Gate, decider_of
from nextmove.gate.goal import WORTH_IT
from nextmove.gate.results import Call, Escalate, Narrow, Reply, Result

_PLAUSIBLE = 0.25  # several actions may be right, so the model need not rank that of the cheap LLM first
_SURE = 0.97  # chosen on the simulated world's development tasks
_REFUSED = "Error: not run."  # lookup rules and the model tell a failure by its first words
_CUT = "the strong LLM's answer was cut short, and was not used. Unless a filter ended it, raise its limit on tokens"


class Agent:
    """`functions` maps each of the gate's tools to a callable that takes its arguments as keywords.

    Every request has all the tools, as a change to them loses the provider's prompt cache. With `cut_tools`, an LLM
    is shown only those of a `Narrow`, and none for a `Reply`.

    With `second_opinion`, the cheap LLM also takes the calls that the gate is unsure of. It may call any tool, so
    that its choice is its own, and the strong one takes the step if it replies or writes where the model disagrees.

    An agent keeps nothing between runs, so threads may share it if they may share its functions and LLMs.
    """

    def __init__(
        self,
        gate: Gate,
        functions: Functions,
        strong: LLM,
        cheap: LLM | None = None,
        *,
        max_steps: int = 30,
        second_opinion: bool = False,
        cut_tools: bool = False,
    ) -> None:
        if checked_switch("second_opinion", second_opinion) and cheap is None:
            raise NextmoveError("`second_opinion` comes from the cheap LLM. Give one as `cheap`.")
        self._loop = Loop(
            gate,
            checked_functions(functions, decider_of(gate).tools),
            checked_llms(strong, cheap),
            checked_count("max_steps", max_steps),
            second_opinion,
            checked_switch("cut_tools", cut_tools),
        )

    def run(self, messages: Sequence[Message], *, session: str | None = None) -> Run:
        """Work until the agent replies or reaches the step limit. Give all runs of a conversation one `session`."""
        run = Run(checked_messages(messages))
        with kept_on_error(run):
            self._loop.work(run, session or uuid.uuid4().hex)
        return run


@dataclass
class Loop:
    gate: Gate
    functions: Functions
    llms: dict[Author, LLM]
    max_steps: int
    second_opinion: bool
    cut_tools: bool

    def __post_init__(self) -> None:
        self.decider = decider_of(self.gate)
        self._tools = self.decider.tools

    def work(self, run: Run, session: str, advice: str = "") -> None:
        """Add to the run, up to the next reply. Only the LLMs see the `advice`."""
        run.reply = None
        for _ in range(self.max_steps):
            result = self.gate.decide({"messages": [*run.messages]}, session=session)
            step = self._step(run, result, advice)
            whole = step.overruled is not None or (step.by == "strong" and self._leaves_it_free(result))
            self.gate.record(result, step.message, by=step.by, whole=whole)
            # Judged before any is run, as the LLM wrote these calls without seeing each other's results.
            refusals = [(call, self._refusal(call, run.messages)) for call in calls_of(step.message)]
            run.steps.append(step)
            run.messages.append(step.message)
            if not refusals:
                run.reply = text_of(step.message)
                return
            for written, (call, refusal) in zip(step.message["tool_calls"], refusals, strict=True):
                content = refusal or result_of(self.functions[call.tool], call.arguments or {})
                run.messages.append({"role": "tool", "tool_call_id": written["id"], "content": content})

    def complete(self, run: Run, by: Author, messages: list[Message], tools: Tools, advice: str) -> Completion:
        """One request to an LLM, added to the run's bill."""
        llm = self.llms[by]
        completion = as_completion(llm.complete(_advised(messages, advice), tools))
        charge(run, by, completion.usage, prices_of(llm))
        message = with_ids(completion.message | {"role": "assistant"})
        return Completion(message, usage=completion.usage, cut=completion.cut)

    def _step(self, run: Run, result: Result, advice: str) -> Taken:
        overruled = None
        if not (isinstance(result, Escalate) or self._leaves_it_free(result)):
            if _was_refused(run.messages):
                overruled = "a call of the last step was refused"
            else:
                step, problem = self._draft(run, result, advice)
                if (overruled := problem or self._disagreement(step)) is None:
                    return step
        completion = self._ask(run, "strong", self._tools, advice)
        if completion.cut:
            raise NextmoveError(_CUT)
        return Taken(result, "strong", completion.message, overruled)

    def _taker(self, result: Result) -> Author:
        return "cheap" if "cheap" in self.llms and (not isinstance(result, Narrow) or result.cheap) else "strong"

    def _can_narrow(self, by: Author) -> bool:
        return self.cut_tools or bool(getattr(self.llms[by], "tool_choice", False))

    def _leaves_it_free(self, result: Result) -> bool:
        """Whether the step goes to a strong LLM that cannot be told of the result, and so is wholly its own."""
        return isinstance(result, Narrow | Reply) and self._taker(result) == "strong" and not self._can_narrow("strong")

    def _draft(self, run: Run, result: Call | Narrow | Reply, advice: str) -> tuple[Taken, str | None]:
        """The step as the gate would have it taken, and its fault. Nothing of it has run, so no write is repeated."""
        if isinstance(result, Call) and not self._doubts(result):
            message = call_message(result.tool, result.arguments)
            return Taken(result, "gate", message), self._fault(message, (result.tool,), run.messages)
        by, allowed = self._taker(result), result.tools if isinstance(result, Narrow) else ()
        if by == "cheap" and self.second_opinion:
            allowed = (*self._tools,)
        completion = self._ask(run, by, allowed, advice)
        lookups = (self._lookup(call, run.messages) for call in calls_of(completion.message) if call.tool in allowed)
        if self._can_narrow(by) and not completion.cut and (needed := tuple(dict.fromkeys(filter(None, lookups)))):
            allowed, completion = needed, self._ask(run, by, needed, advice)
        problem = (
            "the answer was cut short" if completion.cut else self._fault(completion.message, allowed, run.messages)
        )
        return Taken(result, by, completion.message), problem

    def _fault(self, message: Message, allowed: Collection[str], messages: list[Message]) -> str | None:
        calls = calls_of(message)
        if stray := next((call for call in calls if call.tool not in allowed), None):  # its name may be unreadable
            return f"{stray.tool} was not offered"
        early = (f"{call.tool} needs a lookup first" for call in calls if self._lookup(call, messages))
        return fault(openai_chat.events([message]), read_state(messages).events, self._tools) or next(early, None)

    def _doubts(self, call: Call) -> bool:
        """A wrong read leads to states that the model knows badly. A risk or a goal has already weighed that."""
        weighed = self.decider.risk is not None or call.reason == WORTH_IT
        return self.second_opinion and not weighed and call.confidence < _SURE

    def _disagreement(self, step: Taken) -> str | None:
        """A needless read does no harm, while a wrong write or an early reply can lose the task."""
        if not self.second_opinion or step.by != "cheap":
            return None
        result, calls = step.result, calls_of(step.message)
        chosen = result.tools if isinstance(result, Narrow) else [result.tool if isinstance(result, Call) else REPLY]
        for action in [call.tool for call in calls if not self._tools[call.tool].read_only] if calls else [REPLY]:
            may_differ = action == REPLY or self.decider.risk is None  # no stated risk covers such a write
            if action not in chosen and not (may_differ and result.probabilities.get(action, 0) >= _PLAUSIBLE):
                return f"the cheap LLM chose {action}, and the model did not"
        return None

    def _refusal(self, call: ToolCall, messages: list[Message]) -> str | None:
        """What the strong LLM is told in place of a result."""
        if call.tool not in self._tools:
            return f"{_REFUSED} There is no tool {call.tool!r}."
        if call.arguments is None:
            return f"{_REFUSED} The arguments are not a JSON object."
        if lookup := self._lookup(call, messages):
            return f"{_REFUSED} Call {lookup} first, and use only values that it or the user gave."
        return None

    def _lookup(self, call: ToolCall, messages: list[Message]) -> str | None:
        arguments = call.arguments
        return None if arguments is None else self.gate.missing_lookup({"messages": messages}, call.tool, arguments)

    def _ask(self, run: Run, by: Author, allowed: Collection[str], advice: str) -> Completion:
        shown = allowed if self.cut_tools else self._tools
        tools = Tools(openai_tool(self._tools[name]) for name in shown)
        tools.allowed = None if len(allowed) == len(shown) else tuple(allowed)
        return self.complete(run, by, run.messages, tools, advice)


def loop_of(agent: Agent) -> Loop:
    """What is inside an agent, for Reflexion."""
    return agent._loop  # noqa: SLF001


def _was_refused(messages: list[Message]) -> bool:
    results = takewhile(lambda message: message["role"] == "tool", reversed(messages))
    return any(str(result.get("content")).startswith(_REFUSED) for result in results)


def _advised(messages: list[Message], advice: str) -> list[Message]:
    """Many chat templates allow one system message, and only at the start."""
    if not advice:
        return [*messages]
    first, *rest = messages
    if first["role"] in ("system", "developer") and isinstance(first.get("content"), str):
        return [first | {"content": f"{first['content']}\n\n{advice}"}, *rest]
    return [{"role": "system", "content": advice}, *messages]
