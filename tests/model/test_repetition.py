import pytest

from nextmove.conversation.events import Event
from nextmove.conversation.states import State
from nextmove.model.answerers.repetition import repetition_answer
from nextmove.model.questions import Question

LOOPING = Question("noul", "Is the agent repeating itself?", {"true": "", "false": ""})


@pytest.mark.parametrize(
    ("replies", "looping"),
    [
        (["4", "6", "81"], False),
        (["4", "4"], True),
        (["Order 17 has shipped.", "Order 52 has shipped."], False),
        (["Please give your id.", "Please give your id."], True),
        ([f"Retrying, attempt {attempt}." for attempt in (1, 2, 3)], True),
    ],
)
def test_a_reply_about_other_numbers_is_no_whole_repeat(replies, looping):
    events = tuple(event for reply in replies for event in (Event("user", "And now?"), Event("reply", reply)))
    assert (repetition_answer(State(events), LOOPING)["noul"] > 0.5) == looping
