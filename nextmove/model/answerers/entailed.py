"""Answers from meaning, for the questions that training says nothing about. They are not calibrated.

The encoder finds the passages and the options that matter, and the entailment model weighs a few pairs of them. The
constants were chosen on the model-labelled cases in `tests/model/any_question.toml`, and on Banking77's and CLINC150's
training and validation splits.
"""

import re
from math import log

import numpy as np
from numpy.typing import NDArray

from nextmove.conversation.events import Tool
from nextmove.conversation.states import State
from nextmove.model.arrays import sigmoid, softmax
from nextmove.model.encoder.encoder import Encoder, Passage
from nextmove.model.entailment.cross_encoder import Judges
from nextmove.model.entailment.passages import Passages
from nextmove.model.entailment.paths import in_words, selected
from nextmove.model.entailment.statements import (
    MAX_STATEMENT,
    affirmed,
    answered,
    extreme,
    framed,
    has_negation,
    statement,
)
from nextmove.model.questions import Answer, Question, answer_to
from nextmove.model.scorer import describe
from nextmove.model.words import spoken

_PASSAGES = 3
_FOCUS = 5  # how far a passage's relevance counts, beside how well it bears the statement out
# Logits for a unit of support, which is the log odds of entailment against contradiction.
_NOUL_SLOPE, _OPTION_SLOPE = 0.8, 0.35
_DOUBT = 0.4  # of a statement that the state neither bears out nor denies
_INSTRUCTIONS_SHARE = 0.5  # beside a described side's 1
# A longer list is left to the encoder, which does as well there, unless the state holds a negation.
_SHORT_LIST, _SHORTLIST = 10, 4
_CATCH_ALL_SUPPORT = -2
_LEVEL_SHARPNESS = 8
_ENDS, _LOWER = 1.2, 0.4  # hedged levels are the easiest to entail, and a state with no sign of a thing has little
_BARE_SCALE, _BARE_NARROWNESS = 2, 2.5

_CATCH_ALL = re.compile(r"(others?|none|unknown|misc\w*)( of .*)?|(something|anything) else|out.of.scope", re.I)
_BARE_LEVEL = re.compile(r"[\W\d]*+((very )?(none|low|medium|moderate|high)(est)?|stars?)?\W*", re.I)
_SIDES = ({"yes": "true", "no": "false"}, {"true": "true", "false": "false"})

_Vector = NDArray[np.float64]


class EntailedAnswers:
    def __init__(self, encoder: Encoder, judges: Judges, state: State) -> None:
        self._encoder, self._judges, self._state = encoder, judges, state
        self._passages: dict[tuple[str, ...], Passages] = {}

    def can_answer(self, question: Question) -> bool:
        """Loads the entailment model, unless the encoder alone will do."""
        inquiry, options = self._inquiry(question)
        return not inquiry.needs_judge(question.type, options) or self._judges() is not None

    def answer(self, question: Question) -> Answer:
        inquiry, options = self._inquiry(question)
        shares = {"noul": inquiry.noul, "choice": inquiry.choice, "score": inquiry.score}[question.type](options)
        cut = max(map(len, [question.instructions, *options.values()])) > MAX_STATEMENT
        return answer_to(question, shares) | {"x_calibrated": False, "x_truncated": inquiry.truncated or cut}

    def _inquiry(self, question: Question) -> tuple["_Inquiry", dict[str, str]]:
        parts = selected(self._state.source, question)
        if (paths := tuple(parts)) not in self._passages:
            self._passages[paths] = Passages(self._state, parts)
        options = {name: in_words(text, parts) for name, text in question.options.items()}
        return _Inquiry(
            self._encoder, self._judges, self._passages[paths], in_words(question.instructions, parts)
        ), options


class _Inquiry:
    """One question put to one state. Each kind gives a probability for each option, in their order."""

    def __init__(self, encoder: Encoder, judges: Judges, passages: Passages, instructions: str) -> None:
        self._encoder, self._judges, self._passages = encoder, judges, passages
        self._instructions = instructions.strip()
        self.truncated = passages.truncated

    def needs_judge(self, kind: str, options: dict[str, str]) -> bool:
        if kind != "choice" or len(options) == 1:
            return len(options) > 1
        if all(map(_is_catch_all, options)):
            return False
        return len(options) <= _SHORT_LIST or has_negation(self._nearness(_described(options))[1])

    def noul(self, sides: dict[str, str]) -> list[float]:
        """Described sides outrank the instructions, but a bare "Yes" says nothing."""
        claims = [(self._instructions, _INSTRUCTIONS_SHARE)] if self._instructions else []
        described = [side for side, text in sides.items() if len(text.split()) > 1 or (text and not claims)]
        claims += [(sides[side], 1 if side == "true" else -1) for side in sorted(described)]
        total = sum(abs(weight) for _, weight in claims)
        yes = sigmoid(sum(weight / total * self._log_odds(statement(text)) for text, weight in claims))
        return [yes if side == "true" else 1 - yes for side in sides]

    def choice(self, options: dict[str, str]) -> list[float]:
        if len(options) == 1:
            return [1.0]
        for sides in _SIDES:
            if self._instructions and sorted(map(str.lower, options)) == sorted(sides):
                return self.noul({sides[name.lower()]: text for name, text in options.items()})
        names = sorted(options)  # so that their order cannot settle a tie
        cosines, passage = self._nearness(_described(options))
        logits = (4 + 3.5 * log(len(names))) * cosines  # a longer list needs a wider spread
        catch_all = np.array([*map(_is_catch_all, names)])
        ranked = [place for place in np.argsort(-cosines, kind="stable") if not catch_all[place]]
        short = len(names) <= _SHORT_LIST
        logits[catch_all] = log(len(names)) ** 2 / 4  # about the best that an unrelated state draws by chance
        if ranked and (short or has_negation(passage)):
            judged = ranked if short else ranked[:_SHORTLIST]
            support = self._supports(passage, [options[names[place]] or spoken(names[place]) for place in judged])
            logits[judged] += _OPTION_SLOPE * support
            logits[ranked[len(judged) :]] += _OPTION_SLOPE * min(0, support.mean())
            logits[catch_all] += _OPTION_SLOPE * _CATCH_ALL_SUPPORT
        shares = dict(zip(names, softmax(logits).tolist(), strict=True))
        return [shares[name] for name in options]

    def score(self, levels: dict[str, str]) -> list[float]:
        texts, places = [*levels.values()], np.linspace(-1, 1, len(levels))
        if len(levels) == 1:
            return [1.0]
        if self._instructions and all(map(_BARE_LEVEL.fullmatch, texts)):  # only the instructions say what is rated
            place = np.tanh(self._log_odds(extreme(self._instructions)) / _BARE_SCALE)
            return list(softmax(-_BARE_NARROWNESS * (places - place) ** 2).tolist())
        cosines, passage = self._nearness(texts)
        logits = _LEVEL_SHARPNESS * cosines + _OPTION_SLOPE * self._supports(passage, texts)
        return list(softmax(logits + _ENDS * places**2 - _LOWER * places).tolist())

    def _log_odds(self, stated: str) -> float:
        """A negated statement is judged without its negation, so that the two answers add up to 1."""
        claim, negated = affirmed(stated)
        nearest = self._passages.nearest([claim], _PASSAGES, self._encoder)
        support, entailed = self._judge([(passage, claim) for passage in nearest])
        weights = softmax(_FOCUS * np.array([*nearest.values()]) + entailed)
        return float(_NOUL_SLOPE * weights @ support - _DOUBT) * (-1 if negated else 1)

    def _nearness(self, texts: list[str]) -> tuple[_Vector, str]:
        """Each text's cosine with the passage nearest to it, and the passages that matter, in the state's order."""
        nearest = self._passages.nearest([*filter(None, [self._instructions]), *texts], _PASSAGES, self._encoder)
        read = self._encoder.encode([Passage(text) for text in nearest])
        cosines = (self._encoder.embed(texts) @ np.stack([each.vector for each in read], 1)).max(1).astype(float)
        self.truncated |= any(each.cut for each in read)
        return cosines, " ".join(text for text in self._passages.texts if text in nearest)

    def _supports(self, passage: str, answers: list[str]) -> _Vector:
        return self._judge([(passage, answered(self._instructions, answer)) for answer in answers])[0]

    def _judge(self, pairs: list[tuple[str, str]]) -> tuple[_Vector, _Vector]:
        """Each pair's support, and its log probability of entailment."""
        judge = self._judges()
        assert judge, "`can_answer` has seen to it"
        verdicts = judge([(framed(text, claim) if self._passages.prose else text, claim) for text, claim in pairs])
        entailed, _, contradicted, cut = verdicts.astype(float).T
        self.truncated |= bool(cut.any())
        return entailed - contradicted, entailed


def _is_catch_all(name: str) -> bool:
    return bool(_CATCH_ALL.fullmatch(spoken(name)))


def _described(options: dict[str, str]) -> list[str]:
    return [describe(Tool(name, options[name])).text for name in sorted(options)]
