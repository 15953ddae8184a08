import pytest

from nextmove import Agent, Gate, NextmoveError, Reflexion, RunError
from tests.support.scripted import CATALOG, ScriptedGate, calls, says

POLICY = {"role": "system", "content": "You run a help desk."}
REQUEST = {"role": "user", "content": "Please renew Emma."}
FIND = ("find_member", {"card": "12345"})
LOANS = ("list_loans", {"member": "m7"})
RENEW = ("renew_loan", {"member": "m7", "title": "Emma"})


@pytest.fixture
def reflexion(endpoint, desk):
    def build(strong, gate=None, max_steps=30, **settings):
        llms = endpoint.llm("strong", *strong), endpoint.llm("cheap")
        agent = Agent(gate or ScriptedGate(), desk.functions, *llms, max_steps=max_steps)
        return Reflexion(agent, **{"reset": lambda: desk.made.append("reset")} | settings)

    return build


def test_a_failed_trial_is_reflected_on_reset_and_tried_again(reflexion, endpoint, desk):
    gate = ScriptedGate(done=[0.1, 0.9])
    strong = [calls(FIND), says("Sorry."), says("Renew it next time."), calls(RENEW), says("Renewed.")]

    first, second = reflexion(strong, gate).run([POLICY, REQUEST])

    assert (first.failure, first.reflection) == ("the task does not look done", "Renew it next time.")
    assert (second.failure, second.reflection, second.run.reply) == (None, None, "Renewed.")
    assert desk.made == [FIND, "reset", RENEW]
    assert (first.run.strong_calls, second.run.strong_calls) == (3, 2)
    assert endpoint.asked[2] == ("strong", [])
    (prompt,) = endpoint.requests[2]["messages"]
    assert all(each in prompt["content"] for each in (first.failure, "renew Emma", "12345", "m7", "Sorry."))
    system, user = endpoint.requests[3]["messages"]
    assert system["content"].startswith(POLICY["content"]) and system["content"].endswith("Renew it next time.")
    assert user == REQUEST
    assert gate.judged == [{"messages": trial.run.messages[:-1]} for trial in (first, second)]
    assert len(set(gate.sessions)) == 2


def test_a_value_in_a_reflection_does_not_pass_for_a_lookup(reflexion, desk):
    gate = ScriptedGate(done=[0], rules=[{"tool": "renew_loan", "lookup": "find_member", "argument": "member"}])
    reflexion([says("Sorry."), says("Perhaps the member is m7."), calls(RENEW), says("Sorry.")], gate).run([REQUEST])
    assert desk.made == ["reset"]


def test_the_last_three_reflections_are_kept_up_to_the_trial_limit(reflexion, endpoint, desk):
    strong = [each for number in range(5) for each in (says("Sorry."), says(f"lesson {number}"))]
    trials = reflexion(strong, evaluator=lambda run: False, max_trials=5).run([REQUEST])
    assert [trial.reflection for trial in trials] == ["lesson 0", "lesson 1", "lesson 2", "lesson 3", None]
    assert all(trial.failure for trial in trials)
    assert desk.made == ["reset"] * 4
    system, _ = endpoint.requests[-1]["messages"]
    assert system["content"].split("\n- ")[1:] == ["lesson 1", "lesson 2", "lesson 3"]


def test_without_memory_no_reflection_is_written(reflexion, endpoint):
    reflexion([says("Sorry.")] * 3, evaluator=lambda run: False, memory=0).run([REQUEST])
    assert [request["messages"] for request in endpoint.requests] == [[REQUEST]] * 3


@pytest.mark.parametrize(
    ("strong", "done", "failure"),
    [
        ([calls(FIND), calls(FIND), says("Done.")], 0.5, None),
        ([calls(FIND), calls(RENEW, FIND), calls(FIND), says("Done.")], 1, "find_member was called 3 times"),
        ([calls(("find_member", {"card": str(card)})) for card in range(4)], 1, "the step limit"),
        ([says("Done.")], 0.49, "the task does not look done"),
        ([says("Done.")], None, None),
    ],
)
def test_the_default_evaluator(reflexion, strong, done, failure):
    (trial,) = reflexion(strong, ScriptedGate(done=[done]), max_steps=4, max_trials=1).run([REQUEST])
    assert trial.failure.startswith(failure) if failure else trial.failure is None


def test_an_evaluator_may_give_its_reason(reflexion):
    def evaluator(run):
        return run.reply == "Renewed." or "the loan is still due"

    trials = reflexion([says("Sorry."), says("Try."), says("Renewed.")], evaluator=evaluator).run([REQUEST])
    assert [trial.failure for trial in trials] == ["the loan is still due", None]


def test_a_trial_may_have_several_turns_and_the_user_may_ask_again(reflexion):
    gate = ScriptedGate()
    strong = [calls(FIND), says("Anything else?"), calls(FIND), says("Anything else?"), calls(FIND), says("Bye.")]
    (trial,) = reflexion(strong, gate).run([REQUEST], user=lambda run: "Look again." if "?" in run.reply else None)
    assert [message["content"] for message in trial.run.messages[4::4]] == ["Look again."] * 2
    assert (trial.failure, trial.run.reply, trial.run.strong_calls) == (None, "Bye.", 6)
    assert len(set(gate.sessions)) == 1


def test_the_step_limit_ends_a_conversation(reflexion):
    limited = reflexion([says("Which card?"), calls(FIND)], max_steps=1, max_trials=1)
    (trial,) = limited.run([REQUEST], user=lambda run: "12345")
    assert trial.failure == "the step limit was reached"


def test_a_failed_reflection_keeps_the_trial_and_resets_nothing(reflexion, desk):
    with pytest.raises(RunError) as caught:
        reflexion([calls(RENEW), says("Done."), 400], evaluator=lambda run: False).run([REQUEST])
    assert caught.value.run.reply == "Done."
    assert desk.made == [RENEW]


def test_no_trial_follows_a_failed_reset(reflexion, desk):
    strong = [calls(RENEW), says("Done."), says("Try.")] * 2
    with pytest.raises(RunError, match="division"):
        reflexion(strong, evaluator=lambda run: False, reset=lambda: 1 / 0).run([REQUEST])
    assert desk.made == [RENEW]


@pytest.mark.parametrize("setting", [{"reset": None}, {"evaluator": "done"}, {"max_trials": 0}, {"memory": -1}])
def test_a_bad_setting_is_refused_at_the_start(reflexion, setting):
    with pytest.raises(NextmoveError, match=f"`{min(setting)}` is"):
        reflexion([], **setting)


def test_a_real_model_tells_giving_up_from_finishing(folder, reflexion):
    strong = [says("Sorry."), says("Look it up."), calls(FIND), calls(LOANS), calls(RENEW), says("Renewed.")]
    request = {"role": "user", "content": "Please renew Emma. My card number is 12345."}
    trials = reflexion(strong, Gate(folder, CATALOG, tau=0.5, shadow=True)).run([POLICY, request])
    assert [trial.failure for trial in trials] == ["the task does not look done", None]
