import numpy as np
import pytest

from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.model.arrays import sigmoid, softmax
from nextmove.model.folder import Temperatures
from nextmove.model.reader.inputs import SHORTLIST, Turn
from nextmove.model.reader.reader import Meaning
from nextmove.model.reader.recent import Recent
from nextmove.model.reader.veto import Veto
from nextmove.model.scorer import Logits, Offer

OPTIONS = (("refund", ""), (REPLY, ""), ("end_chat", ""))
SURE = Logits(np.array([20, 0, 1], np.float32), 4.0)


class Judged:
    def __init__(self, ruled_out=(), failure=-9, odds=9):
        self._ruled_out, self.failure, self._odds = ruled_out, lambda _: failure, odds

    def meaning(self, turn, tools):
        return Meaning(None, None, np.array([self._odds if name in self._ruled_out else -3 for name, _ in tools]))


def vetoed(reader, logits=SURE, options=OPTIONS, exempt=(), result=None):
    return Veto(reader, (), exempt, Temperatures(2, 2))(Recent(result=result), Offer(options), logits)


def test_an_ordinary_turn_keeps_the_heads_answer_exactly():
    after = vetoed(Judged(), result="Refunded.")
    assert (after.choice == SURE.choice).all() and after.done == SURE.done


def test_however_sure_the_head_is_its_probability_goes_to_replying():
    before, after = (softmax(each.choice / 2) for each in (SURE, vetoed(Judged({"refund"}))))
    assert after[1] > 0.999 and after[2] == pytest.approx(before[2], rel=1e-3)


@pytest.mark.parametrize(("odds", "kept"), [(-1.5, 0.954), (0, 0.5), (1.5, 0.046)])
def test_a_doubt_takes_only_its_share(odds, kept):
    assert softmax(vetoed(Judged({"refund"}, odds=odds)).choice / 2)[0] == pytest.approx(kept, abs=1e-3)


def test_an_exempt_tool_keeps_its_probability():
    assert vetoed(Judged({"refund", "end_chat"}), exempt={"refund"}).choice.argmax() == 0


def test_a_tool_that_only_reads_is_exempt():
    veto = Veto(Judged({"refund"}), [Tool("refund", read_only=True)], (), Temperatures())
    assert veto(Recent(), Offer(OPTIONS), SURE).choice.argmax() == 0


def test_no_tool_beyond_the_shortlist_takes_the_place_of_those_ruled_out():
    options = ((REPLY, ""), *((f"tool{number}", "") for number in range(3 * SHORTLIST)))
    logits = Logits(np.array([-30, *[5] * 3 * SHORTLIST], np.float32), 0)
    assert softmax(vetoed(Judged(dict(options)), logits, options).choice / 2)[0] > 0.999


@pytest.mark.parametrize(("result", "done"), [("The bank said no.", False), ('{"id": 1}', True), (None, True)])
def test_only_a_failure_in_prose_lowers_done(result, done):
    assert (sigmoid(vetoed(Judged(failure=9), result=result).done) > 0.5) == done


def test_a_turn_is_the_same_in_the_routers_order():
    first, call, said, last = (
        Event("user", "Refund."),
        Event("call", "{}", "look"),
        Event("reply", "Sure?"),
        Event("user", "No."),
    )
    assert Recent().advanced([first, call, said, last]).turn(True) == Turn("No.", "Sure?", "Refund.")
    assert Recent().advanced([first, last, said, call]).turn(False) == Turn("No.", "Sure?", "Refund.")


def test_a_turn_is_not_read_where_only_exempt_tools_are_likely():
    assert vetoed(None, exempt={"refund"}).choice is SURE.choice
