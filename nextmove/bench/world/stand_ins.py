"""Scripted stand-ins for LLMs. They know the right step and miss it at stated rates, so they show a mechanism only."""

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nextmove.agent.llm import Completion, Message
from nextmove.agent.reflexion import REFLECT
from nextmove.bench.world import mistakes
from nextmove.bench.world.catalog import TOOLS
from nextmove.bench.world.situation import Action, Situation
from nextmove.bench.world.world import World
from nextmove.conversation.events import REPLY


class Profile(NamedTuple):
    name: str
    error: float  # a decision
    hard_error: float  # a risk or clarification decision
    notices: float  # its own slip, where that can be undone
    wanders: float = 0.15  # takes a valid action other than the first
    prices: tuple[float, float] = (2.50, 10.00)  # for a million input and output tokens


# Fitted on the training tasks, so that each alone succeeds about as often as the paper's strong model, 88%.
STRONG = (
    Profile("strong-a", error=0.07, hard_error=0.14, notices=0.5),
    Profile("strong-b", error=0.06, hard_error=0.26, notices=0.6),
    Profile("strong-c", error=0.09, hard_error=0.11, notices=0.4),
)
# The paper's figure for the cheap model alone is not known, so these are assumed.
CHEAP = Profile("cheap", error=0.15, hard_error=0.35, notices=0.2, prices=(0.15, 0.60))
IDEAL = Profile("ideal", error=0, hard_error=0, notices=1, wanders=0)

ERROR_SHARES = {"wrong_tool": 0.4, "wrong_argument": 0.3, "early_stop": 0.3}
# When no shown tool is valid. Otherwise it gives up, or replies rightly if a reply is due.
CALLS_ANYWAY = 0.6  # if it has the arguments
INVENTS = 0.5  # if it lacks one
# Self-escalation, fitted to the paper's 87% with half of the strong calls.
DOUBTS_WHEN_WRONG, DOUBTS_WHEN_RIGHT = 0.7, 0.45
# Reflexion.
LASTING_SHARE = 0.6  # of errors, which come back in every trial
HEEDS = 0.7  # a reflection that names the error, in each trial

_CHARACTERS_A_TOKEN = 4


@dataclass(frozen=True)
class StandIn:
    """An LLM for `Agent`. It looks into the world, so the agent's functions must be that world's."""

    profile: Profile
    world: World
    seed: int = 0

    @property
    def input_price(self) -> float:
        return self.profile.prices[0]

    @property
    def output_price(self) -> float:
        return self.profile.prices[1]

    def complete(self, messages: list[Message], tools: list[dict[str, Any]], /) -> Completion:
        if str(messages[-1].get("content")).startswith(REFLECT.partition("{")[0]):
            action = Action(REPLY, {"text": self._reflection()})
        else:
            action = self._act([tool["function"]["name"] for tool in tools], messages)
        message = _as_message(action, f"call_{len(messages)}")
        return Completion(message, _tokens([messages, tools]), _tokens(message))

    def escalates(self, messages: Sequence[Message]) -> bool:
        """Whether it would hand this step to a stronger model."""
        action = self._act([*TOOLS], messages)
        wrong = self.world.situation.error(action.tool, action.arguments)
        return self._rng("doubt", messages).random() < (DOUBTS_WHEN_WRONG if wrong else DOUBTS_WHEN_RIGHT)

    def _reflection(self) -> str:
        """On the trial's first error that was more than a needless lookup."""
        for turn in self.world.turns:
            if (error := turn.error) and not (turn.tool in TOOLS and TOOLS[turn.tool].read_only):
                return f"My error was this: {error.kind.replace('_', ' ')}. {_lesson(turn.situation)}"
        return "I see no error in that attempt."

    def _act(self, shown: Sequence[str], messages: Sequence[Message]) -> Action:
        situation = self._view()
        options = [action for action in situation.valid if action.tool in (*shown, REPLY)]
        if not shown and not options:
            return mistakes.GIVE_UP
        if not options or (len(shown) == 1 and shown[0] not in situation.valid_tools):
            return self._cornered(situation, shown, messages) or (options[0] if options else mistakes.GIVE_UP)
        if len(shown) == 1:  # the one tool is a strong hint
            options.sort(key=lambda action: action.tool == REPLY)
        rng = self._rng("order", messages)
        right = rng.choice(options) if rng.random() < self.profile.wanders and len(shown) > 1 else options[0]
        slip = self._slip(situation, messages)
        return _mistake(situation, right, shown, slip) if slip else right

    def _view(self) -> Situation:
        """Unless it notices a wrong write, it goes on as if that had been the step it meant."""
        world = self.world
        if not world.state.strays:
            return world.situation
        slips = [turn for turn in world.turns if turn.tool in TOOLS and not TOOLS[turn.tool].read_only and turn.error]
        undoable = not any(turn.error and turn.error.irreversible for turn in slips)
        if undoable and self._seeded(f"{world.trial} notice {len(slips)}").random() < self.profile.notices:
            return world.situation
        believed: set[int] = set()
        for turn in slips:
            left = sorted(turn.situation.state.pending, key=lambda step: (step.tool != turn.tool, not step.writes))
            believed.update(number for step in left[:1] for number in (step.number, *step.after))
        return Situation(world.state, frozenset(believed))

    def _cornered(self, situation: Situation, shown: Sequence[str], messages: Sequence[Message]) -> Action | None:
        rng, state = self._rng("cornered", messages), self.world.state
        tool = mistakes.nearest_wrong_tool(situation, shown, rng) or shown[0]
        complete = len(mistakes.known_arguments(state, tool)) == len(TOOLS[tool].parameters)
        return mistakes.forced_call(state, tool) if rng.random() < (CALLS_ANYWAY if complete else INVENTS) else None

    def _slip(self, situation: Situation, messages: Sequence[Message]) -> random.Random | None:
        """The draws that shape this decision's error, if it makes one."""
        warned = _lesson(situation) in str(messages[0].get("content"))
        if warned and self._rng("heed", messages).random() < HEEDS:
            return None
        rate = self.profile.hard_error if _is_hard(situation) else self.profile.error
        lasting, passing = self._rng("lasting", messages, every_trial=True), self._rng("passing", messages)
        if lasting.random() < rate * LASTING_SHARE:
            return lasting
        return passing if passing.random() * (1 - rate * LASTING_SHARE) < rate * (1 - LASTING_SHARE) else None

    def _rng(self, purpose: str, messages: Sequence[Message], every_trial: bool = False) -> random.Random:
        """A situation is the steps done and the turns spent there, so it is the same whoever took the earlier steps."""
        turns, done = self.world.turns, self.world.state.done
        # A call that the loop refused never reached the world. Uncounted, it would be made again for ever.
        refused = sum(message["role"] == "assistant" for message in messages) - len(turns)
        stay = sum(turn.situation.state.done == done for turn in turns) + refused
        return self._seeded(f"{'any' if every_trial else self.world.trial} {sorted(done)} {stay} {purpose}")

    def _seeded(self, key: str) -> random.Random:
        return random.Random(f"{self.seed} {self.profile.name} {self.world.task.id} {key}")


def _as_message(action: Action, call_id: str) -> Message:
    if action.tool == REPLY:
        return {"role": "assistant", "content": action.arguments["text"]}
    function = {"name": action.tool, "arguments": json.dumps(action.arguments, ensure_ascii=False)}
    call = {"id": call_id, "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _tokens(value: object) -> int:
    return len(json.dumps(value, separators=(",", ":"), check_circular=False)) // _CHARACTERS_A_TOKEN


def _mistake(situation: Situation, right: Action, shown: Sequence[str], rng: random.Random) -> Action:
    """An error that the shown tools or the step leave no room for is not made."""
    (kind,) = rng.choices([*ERROR_SHARES], [*ERROR_SHARES.values()])
    if _is_hard(situation) and right.tool == REPLY and kind != "early_stop":  # it acts where it should ask or refuse
        kind, shown = "wrong_tool", [name for name in shown if not TOOLS[name].read_only]
    if kind == "wrong_argument":
        return mistakes.with_wrong_argument(situation.state, right, rng)
    if kind == "early_stop":
        return right if right.intent in ("finish", "refuse") else mistakes.EARLY_STOP
    tool = mistakes.nearest_wrong_tool(situation, shown, rng)
    return mistakes.forced_call(situation.state, tool) if tool else right


def _is_hard(situation: Situation) -> bool:
    return situation.kind in ("risk", "clarification")


def _lesson(situation: Situation) -> str:
    tool, _, intent = situation.valid[0]
    return f"Next time I will {f'call {tool}' if intent == 'call' else intent} with care at that point."
