"""What the experiments share: the tasks, the backend, the LLMs, and each condition's runs, made once."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from nextmove.agent.llm import LLM, Message
from nextmove.agent.reflexion import Reflexion, Trial
from nextmove.agent.runs import Run
from nextmove.bench.paper.backends import Guess, LocalSubject, ServedSubject, options_among
from nextmove.bench.paper.llms import SelfEscalating, real_llm, stand_in
from nextmove.bench.paper.ours import make_agent, make_gate, train_model
from nextmove.bench.paper.outcomes import Outcome, outcome_of
from nextmove.bench.paper.plan import TAU, Plan
from nextmove.bench.paper.validity import calibrate_to_validity
from nextmove.bench.world.catalog import CATALOG
from nextmove.bench.world.judge import judge
from nextmove.bench.world.lookups import LOOKUP_RULES
from nextmove.bench.world.playing import NoGate
from nextmove.bench.world.simulate import write_logs
from nextmove.bench.world.splits import Split, frozen_tasks, make_tasks
from nextmove.bench.world.stand_ins import CHEAP, STRONG
from nextmove.bench.world.world import World
from nextmove.errors import NextmoveError
from nextmove.gate.gate import Gate
from nextmove.gate.policy import DONE_THRESHOLD, ranked
from nextmove.gate.results import Call, Escalate, Narrow, Result

ACTIONS = options_among(*CATALOG)
_VALIDITY_TASKS = 500


class Condition(NamedTuple):
    design: Literal["B0", "B1", "B3", "R1", "router", "control"]
    tau: float = TAU
    strong: int = 0  # its place among the strong LLMs
    second_opinion: bool = True  # these two are R1's
    as_trained: bool = False
    done_gate: bool = True  # these two are the router's
    rules: bool = True

    @property
    def name(self) -> str:
        if self.design != "R1":
            return self.design
        return f"R1, τ = {self.tau}" + ("" if self.second_opinion else ", no second opinion")


B0, R1 = Condition("B0"), Condition("R1")
CONTROL = Condition("control")  # no model: the cheap LLM drafts every step, and the strong one takes the replies
PLAIN_R1, AS_TRAINED_R1 = R1._replace(second_opinion=False), R1._replace(as_trained=True)


class Lab:
    """Whatever the user can get wrong fails when it is made. Training waits until an experiment needs the model."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.split: Split = "development" if plan.development else "test"
        self.tasks = make_tasks(self.split, plan.sizes.development_tasks) if plan.development else frozen_tasks()
        if plan.backend is not None:
            self.backend = ServedSubject(plan.backend)
        elif plan.model:
            self.backend = LocalSubject(plan.model, plan.device)
        real = [real_llm("--strong", text, STRONG[0], plan) for text in plan.strong]
        self.strong = real or [stand_in(profile, plan) for profile in STRONG]
        self.cheap = stand_in(CHEAP, plan) if plan.cheap is None else real_llm("--cheap", plan.cheap, CHEAP, plan)
        self._outcomes: dict[Condition, list[Outcome]] = {}

    @cached_property
    def backend(self) -> LocalSubject | ServedSubject:
        plan = self.plan
        split: Split = "reduced" if plan.development else "training"
        logs = plan.out / f"{split}.jsonl.gz"
        write_logs(logs, plan.sizes.training_tasks, plan.seed, split)
        model = train_model(logs, plan.out / "model", plan)
        calibrate_to_validity(
            model, make_tasks(split, min(plan.sizes.training_tasks, _VALIDITY_TASKS), plan.seed), plan.device
        )
        return LocalSubject(model, plan.device)

    def guesses(self, messages: list[Message], actions: list[str]) -> dict[str, Guess]:
        """The backend's choice among some of the world's actions, and each baseline's."""
        options, backend = {name: ACTIONS[name] for name in actions}, self.backend
        own = Guess.top(backend.probabilities(messages, options))
        return {backend.name: own} | backend.baselines(messages, options)

    def outcomes(self, condition: Condition) -> list[Outcome]:
        if condition not in self._outcomes:
            book = _as_cheap if condition.design == "B1" else lambda run: run
            played = self.play(condition)
            self._outcomes[condition] = [outcome_of(world, book(trials[0].run)) for world, trials in played]
        return self._outcomes[condition]

    def records(self, name: str, condition: Condition) -> list[dict[str, Any]]:
        return [
            {"condition": name, **decision.record(), "success": outcome.success}
            for outcome in self.outcomes(condition)
            for decision in outcome.decisions
        ]

    def play(self, condition: Condition, max_trials: int = 1, memory: int = 0) -> list[tuple[World, list[Trial]]]:
        """Each task's trials, and its world as the last one left it."""
        gate = self._gate(condition)

        def trials_in(world: World) -> list[Trial]:
            checked = condition.design in ("R1", "control") and condition.second_opinion
            agent = make_agent(gate, world, *self._llms(condition, world), checked)
            reflexion = Reflexion(
                agent, world.reset, evaluator=lambda _: judge(world.state).success, max_trials=max_trials, memory=memory
            )
            trials = reflexion.run(world.opening, user=world.user)
            # A gate escalates when its backend fails, which here would pass for the backend's own judgement.
            failed = (step.result for each in trials for step in each.run.steps if not step.result.probabilities)
            if not isinstance(gate, NoGate) and (result := next(failed, None)):
                raise NextmoveError(f"In {world.task.id}, {result.reason}. Run again once it answers.")
            return trials

        return [(world, trials_in(world)) for world in map(World, self.tasks)]

    def _gate(self, condition: Condition) -> Gate:
        if condition.design == "R1":
            source = self.backend.as_trained if condition.as_trained else self.backend.source
            assert source
            return make_gate(source, condition.tau, **self.backend.gate_settings)
        if condition.design == "router":
            own = {"done_threshold": DONE_THRESHOLD * condition.done_gate}
            settings = self.backend.gate_settings | own | {"rules": LOOKUP_RULES if condition.rules else None}
            return make_gate(self.backend.source, 0, _Router, **settings)
        return NoGate(lambda _: condition.design not in ("B3", "control"))

    def _llms(self, condition: Condition, world: World) -> tuple[LLM, LLM | None]:
        strong, cheap = self.strong[condition.strong].join(world), self.cheap.join(world)
        if condition.design == "B1":
            return cheap, None  # in the strong one's place, so that it is as free as B0's
        if condition.design == "B3":
            return strong, SelfEscalating(cheap)
        return strong, cheap if condition.design in ("R1", "control") else None


def _as_cheap(run: Run) -> Run:
    """The loop took B1's only LLM for its strong one."""
    steps = [replace(step, by="cheap") for step in run.steps]
    return replace(run, steps=steps, strong_calls=0, cheap_calls=run.strong_calls)


class _Router(Gate):
    """As in jev-eval-agent, the LLM writes every call's arguments."""

    def decide(self, state: Any, *, session: str | None = None) -> Result:
        result = super().decide(state, session=session)
        shares, done = result.probabilities, result.done
        # At a tau of 0 the gate escalates only a call that would loop, whose arguments are here the LLM's to write.
        if not (shares and isinstance(result, Call | Escalate)):
            return result
        return Narrow(
            tools=(ranked(shares)[0],), cheap=True, reason="it is the likeliest", probabilities=shares, done=done
        )
