"""The reference agent loop: the gate says who takes each step, and the user's functions run its calls."""

import uuid
from collections.abc import Collection, Sequence
from itertools import takewhile

from nextmove.agent.calls import Functions, ToolCall, call_message, calls_of, result_of, text_of, with_ids
from nextmove.agent.llm import LLM, Message
from nextmove.agent.loop_checks import checked_count, checked_functions, checked_messages, checked_second_opinion
from nextmove.agent.runs import Author, Run, Step, kept_on_error
from nextmove.conversation.events import REPLY
from nextmove.conversation.failures import has_failed
from nextmove.conversation.tools import openai_tool
from nextmove.errors import NextmoveError
from nextmove.gate.gate import Gate
from nextmove.gate.results import Call, Escalate, Narrow, Reply, Result
from nextmove.gate.schemas import fits

_PLAUSIBLE = 0.25  # several actions may be right, so the model need not rank that of the cheap LLM first
_SURE = 0.97  # chosen on the simulated world's development tasks
_REFUSED = "Error: not run."  # lookup rules and the model tell a failure by its first words


class Agent:
    """`functions` maps each of the gate's tools to a callable that takes its arguments as keywords.

    With `second_opinion`, the cheap LLM also takes the calls that the gate is unsure of. It is shown every tool, so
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
    ) -> None:
        self._gate, self._tools = gate, gate._judge.tools
        self._functions = checked_functions(functions, self._tools)
        self._llms = {"strong": strong} | ({} if cheap is None else {"cheap": cheap})
        for name, llm in self._llms.items():
            if not callable(getattr(llm, "complete", None)):
                raise NextmoveError(f"`{name}` has no `complete` method. Give an LLM, such as an `OpenAILLM`.")
        self._max_steps = checked_count("max_steps", max_steps)
        self._second_opinion = checked_second_opinion(second_opinion, cheap)

    def run(self, messages: Sequence[Message], *, session: str | None = None) -> Run:
        """Work until the agent replies or reaches the step limit. Give all runs of a conversation one `session`."""
        run = Run(checked_messages(messages))
        with kept_on_error(run):
            self._work(run, session or uuid.uuid4().hex)
        return run

    def _work(self, run: Run, session: str, advice: str = "") -> None:
        """Add to the run, up to the next reply. Only the LLMs see the `advice`."""
        run.reply = None
        for _ in range(self._max_steps):
            state = {"messages": [*run.messages]}
            step = self._step(run, self._gate.decide(state, session=session), advice)
            self._gate.record(step.result, step.message, by=step.by, whole=step.overruled is not None)
            # Judged before any is run, as the LLM wrote these calls without seeing each other's results.
            refusals = [(call, self._refusal(call, run.messages)) for call in calls_of(step.message)]
            run.steps.append(step)
            run.messages.append(step.message)
            if not refusals:
                run.reply = text_of(step.message)
                return
            for written, (call, refusal) in zip(step.message["tool_calls"], refusals, strict=True):
                result = refusal or result_of(self._functions[call.tool], call.arguments or {})
                run.messages.append({"role": "tool", "tool_call_id": written["id"], "content": result})

    def _step(self, run: Run, result: Result, advice: str) -> Step:
        overruled = None
        if not isinstance(result, Escalate):
            if _was_refused(run.messages):
                overruled = "a call of the last step was refused"
            else:
                step, shown = self._draft(run, result, advice)
                overruled = self._fault(step.message, shown, run.messages) or self._disagreement(step)
                if overruled is None:
                    return step
        return Step(result, "strong", self._ask(run, "strong", run.messages, self._tools, advice), overruled)

    def _draft(self, run: Run, result: Call | Narrow | Reply, advice: str) -> tuple[Step, Collection[str]]:
        """The step as the gate would have it taken, and the tools that it may call."""
        if isinstance(result, Call) and not self._doubts(result):
            return Step(result, "gate", call_message(result.tool, result.arguments)), (result.tool,)
        shown, cheap = (result.tools, result.cheap) if isinstance(result, Narrow) else ((), True)
        by: Author = "cheap" if cheap and "cheap" in self._llms else "strong"
        if by == "cheap" and self._second_opinion:
            shown = (*self._tools,)
        message = self._ask(run, by, run.messages, shown, advice)
        lookups = (self._lookup(call, run.messages) for call in calls_of(message) if call.tool in shown)
        if offered := tuple(dict.fromkeys(filter(None, lookups))):
            shown, message = offered, self._ask(run, by, run.messages, offered, advice)
        return Step(result, by, message), shown

    def _fault(self, message: Message, shown: Collection[str], messages: list[Message]) -> str | None:
        """What keeps a draft from being taken. Nothing of it has run, so asking again repeats no write."""
        calls = calls_of(message)
        for number, call in enumerate(calls):
            if call.tool not in shown:
                return f"{call.tool} was not offered"
            if (arguments := call.arguments) is None or not fits(self._tools[call.tool], arguments):
                return f"the arguments of {call.tool} do not fit its schema"
            if self._lookup(call, messages):
                return f"{call.tool} needs a lookup first"
            if call in calls[:number] or self._repeats(call, messages):
                return f"{call.tool} was already called with these arguments"
        return None if calls or text_of(message).strip() else "the reply was empty"

    def _doubts(self, call: Call) -> bool:
        """A wrong read leads to states that the model knows badly. Under a stated risk they are rare enough."""
        return self._second_opinion and self._gate._judge.risk is None and call.confidence < _SURE

    def _disagreement(self, step: Step) -> str | None:
        """A needless read does no harm, while a wrong write or an early reply can lose the task."""
        if not self._second_opinion or step.by != "cheap":
            return None
        result, calls = step.result, calls_of(step.message)
        chosen = result.tools if isinstance(result, Narrow) else [result.tool if isinstance(result, Call) else REPLY]
        for action in [call.tool for call in calls if self._writes(call)] if calls else [REPLY]:
            may_differ = action == REPLY or self._gate._judge.risk is None  # no stated risk covers such a write
            if action not in chosen and not (may_differ and result.probabilities.get(action, 0) >= _PLAUSIBLE):
                return f"the cheap LLM chose {action}, and the model did not"
        return None

    def _repeats(self, call: ToolCall, messages: list[Message]) -> bool:
        """Whether the call was made since the user last spoke.

        After a write a read may find something new, and a read that has just failed may be tried once more.
        """
        retries = int(not self._writes(call) and _just_failed(call, messages))
        for message in takewhile(lambda each: each["role"] != "user", reversed(messages)):
            made = calls_of(message)
            retries -= call in made
            if retries < 0:
                return True
            if not self._writes(call) and any(map(self._writes, made)):
                break
        return False

    def _writes(self, call: ToolCall) -> bool:
        return call.tool in self._tools and not self._tools[call.tool].read_only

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
        return None if arguments is None else self._gate.missing_lookup({"messages": messages}, call.tool, arguments)

    def _ask(self, run: Run, by: Author, messages: list[Message], shown: Collection[str], advice: str = "") -> Message:
        llm = self._llms[by]
        tools = [openai_tool(self._tools[name]) for name in shown]
        message, input_tokens, output_tokens = llm.complete(_advised(messages, advice), tools)
        run.strong_calls += by == "strong"
        run.cheap_calls += by == "cheap"
        run.input_tokens += input_tokens
        run.output_tokens += output_tokens
        input_price, output_price = getattr(llm, "input_price", 0), getattr(llm, "output_price", 0)
        run.cost += (input_tokens * input_price + output_tokens * output_price) / 1e6
        return with_ids(message | {"role": "assistant"})


def _just_failed(call: ToolCall, messages: list[Message]) -> bool:
    alone = len(messages) > 1 and calls_of(messages[-2]) == [call]
    return alone and has_failed(str(messages[-1].get("content")))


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
