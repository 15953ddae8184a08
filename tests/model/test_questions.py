import pytest

from nextmove.errors import QuestionError
from nextmove.model.questions import choice_answer, parse_questions, score_answer


def test_a_choice_has_jevs_confidence():
    answer = choice_answer({"a": 0.1, "b": 0.65, "c": 0.1, "d": 0.1, "e": 0.05})
    assert (answer["choice"], answer["confidence"]) == ("b", 0.5625)
    assert choice_answer({"only": 1.0})["confidence"] == 1


def test_a_tie_does_not_go_by_order():
    assert choice_answer({"b": 0.5, "a": 0.5})["choice"] == choice_answer({"a": 0.5, "b": 0.5})["choice"]


def test_a_score_has_jevs_mean_confidence_and_legend():
    levels = ["none", "some", {"much": True}, "all"]
    answer = score_answer({"0": 0, "1": 0, "2": 0.65, "3": 0.35}, levels)
    assert (answer["score"], answer["confidence"]) == (2.35, 0.65)
    assert answer["legend"] == dict(zip("0123", levels, strict=True))


@pytest.mark.parametrize(
    ("question", "location"),
    [
        ("text", ()),
        ({"type": "rank"}, ("type",)),
        ({"type": "noul"}, ("noul", "criteria")),
        ({"type": "noul", "instructions": 3}, ("noul", "instructions")),
        ({"type": "choice", "criteria": {}}, ("choice", "criteria")),
        ({"type": "choice", "criteria": dict.fromkeys(map(str, range(256)))}, ("choice", "criteria")),
        ({"type": "choice", "criteria": {"a": True}}, ("choice", "criteria", "a")),
        ({"type": "score", "criteria": ["low", None]}, ("score", "criteria")),
        ({"type": "score", "criteria": ["level"] * 11}, ("score", "criteria")),
    ],
)
def test_a_fault_is_located(question, location):
    with pytest.raises(QuestionError) as raised:
        parse_questions({"q": question})
    assert raised.value.location == ("questions", "q", *location)
