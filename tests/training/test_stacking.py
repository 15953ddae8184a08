import numpy as np
import pytest

from nextmove.conversation.events import Event
from nextmove.evaluate.predictions import Prediction
from nextmove.model.arrays import softmax
from nextmove.model.textual.cues import Recent
from nextmove.model.textual.stack import METHODS, Stack, Votes
from nextmove.training import stacking
from nextmove.training.examples import FOLDS
from nextmove.training.methods import CuedDecision, fit_methods

ACTIONS = np.arange(3)
WORDS = ("hello", "refund", "parcel")


def cues(text):
    return Recent().advanced([Event("user", text)]).cues()


def steps(spoiled=None):
    """The request names the action, but in the spoiled fold."""
    labels = ((n + (n % FOLDS == spoiled)) % 3 for n in range(60))
    return [CuedDecision(n, n % FOLDS, cues(WORDS[n % 3]), ACTIONS, label) for n, label in enumerate(labels)]


@pytest.fixture(scope="module")
def methods():
    return fit_methods(steps(), actions=4, seed=0)


@pytest.fixture(scope="module")
def stack(methods):
    return Stack(methods._asdict() | stacking._USUAL._asdict())


def test_the_simple_methods_overrule_an_unsure_head(stack):
    assert stack(np.float32([0.2, 0, 0]), cues("refund"), ACTIONS).argmax() == 1


def test_tools_that_were_never_chosen_keep_what_the_head_gave_them(stack):
    head = np.float32([0, 1, 0, 2, 3])
    shares = softmax(stack(head, cues("refund"), np.array([0, 1, 2, 3, -1])))
    assert shares[3:] == pytest.approx(softmax(head * stacking._USUAL.scales[0, 0])[3:], abs=1e-6)
    assert np.isfinite(stack(head[:1], Recent().cues(), np.array([-1]))).all()


def test_the_order_of_options_changes_nothing(stack):
    head = np.float32([0.5, 0, 1])
    assert stack(head[::-1], cues("parcel"), ACTIONS[::-1])[::-1] == pytest.approx(stack(head, cues("parcel"), ACTIONS))


def test_a_member_votes_alike_whatever_its_own_fold_did(methods):
    spoiled = fit_methods(steps(spoiled=2), actions=4, seed=0)
    own, other = (
        [np.exp(Votes(it, member)(cues("refund"), ACTIONS)) for it in (methods, spoiled)] for member in (2, 0)
    )
    assert own[0] == pytest.approx(own[1], abs=0.01)
    assert np.abs(other[0] - other[1])[[0, 2]].max(1).min() > 0.1


def test_the_weights_go_to_the_method_that_is_right_on_other_folds():
    rng = np.random.default_rng(0)

    def scored(fold):
        action, votes = rng.integers(3), np.log(rng.dirichlet(np.ones(3), 3)).astype(np.float32)
        votes[METHODS.index("counts") - 1 if fold else 0] = np.log(np.where(action == ACTIONS, 0.98, 0.01))
        prediction = Prediction("", rng.normal(size=3).astype(np.float32), action, 0, False)
        return stacking._Scored(prediction, "chat", True, fold, True, ACTIONS, votes)

    shares = stacking._fit_weights([scored(n % 2) for n in range(400)], stacking._USUAL).shares
    assert [METHODS[each.argmax()] for each in shares[:2, 1]] == ["counts", "tfidf"]


def test_cues_are_the_same_however_the_events_arrive():
    events = [
        Event("system", "s"),
        Event("user", "a b"),
        *(Event("call", f"r {n}", f"t{n % 2}", "{}") for n in range(5)),
    ]
    events += [Event("aside", "hm"), Event("reply", "so?"), Event("user", "yes")]
    for cut in range(len(events)):
        assert Recent().advanced(events[:cut]).advanced(events[cut:]) == Recent().advanced(events)
