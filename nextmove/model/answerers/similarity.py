"""Answers from plain similarity, for a model with no scorer or no entailment model. They are not calibrated."""

from functools import cached_property

from nextmove.conversation.events import Tool
from nextmove.conversation.states import State
from nextmove.model.arrays import sigmoid, softmax
from nextmove.model.encoder.encoder import Encoder, Encoding, Passage
from nextmove.model.questions import Answer, Question, choice_answer, noul_answer, score_answer
from nextmove.model.scorer import describe

_SHARPNESS = 12  # logits for a unit of cosine
_RELATED = 0.25  # the cosine at which a statement is as likely as not
_STATEMENT_SHARE = 0.25


class SimilarAnswers:
    def __init__(self, encoder: Encoder, state: State) -> None:
        self._encoder, self._state = encoder, state

    @cached_property
    def _encoding(self) -> Encoding:
        # A system prompt is long and the same for every state, so it would hide what differs.
        events = [event for event in self._state.events if event.kind != "system"]
        text = "\n".join(f"{event.tool} {event.arguments} {event.text}".strip() for event in events)
        (encoding,) = self._encoder.encode([Passage(text)])
        return encoding._replace(cut=self._state.partial or encoding.cut or len(events) < len(self._state.events))

    def answer(self, question: Question) -> Answer:
        if question.type == "noul":
            answer = noul_answer(self._yes(question))
        elif question.type == "choice":
            answer = choice_answer(self._probabilities(question))
        else:
            answer = score_answer(self._probabilities(question), question.levels)
        cut = self._encoding.cut or self._encoder.encode([Passage(question.instructions)])[0].cut
        return answer | {"x_calibrated": False, "x_truncated": cut}

    def _yes(self, question: Question) -> float:
        statement = f"{question.instructions} {question.options['true']}".strip()
        denial = question.options["false"]
        support = float(self._encoder.embed([statement])[0] @ self._encoding.vector) if statement else _RELATED
        against = float(self._encoder.embed([denial])[0] @ self._encoding.vector) if denial else _RELATED
        return sigmoid(_SHARPNESS * (support - against))

    def _probabilities(self, question: Question) -> dict[str, float]:
        if question.type == "score":
            texts = list(question.options.values())
        else:
            texts = [describe(Tool(*option)).text for option in question.options.items()]
        query = self._encoding.vector
        if question.instructions:
            query = query + _STATEMENT_SHARE * self._encoder.embed([question.instructions])[0]
        shares = softmax(_SHARPNESS * self._encoder.embed(texts) @ query)
        return dict(zip(question.options, shares.tolist(), strict=True))
