"""Decide whether a question is one that the model learned from labelled rows. Its id has no say."""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nextmove.model.encoder.encoder import Encoder
from nextmove.model.entailment.cross_encoder import Judges
from nextmove.model.entailment.paths import quoted
from nextmove.model.entailment.statements import affirmed, extreme, point, statement
from nextmove.model.questions import Question

# Cosines of two wordings, chosen on the model-labelled pairs in `tests/labelled/rewordings.toml`.
_SAME_CHOICE, _SAME_DESCRIPTION = 0.4, 0.5
_RELATED, _ALIKE = 0.6, 0.93
_ENTAILED = 0.5
_TELLING = 5  # options that are enough to tell a question, even as part of a longer list
_STOCK = {"yes", "no", "true", "false", "maybe", "unknown", "unsure", "none", "other", "low", "medium", "high"}
_GAP = re.compile(r"[\s_]+")


class Recognition(NamedTuple):
    place: int  # of the learned question
    columns: dict[str, int]  # the place among its options of each that was asked


def folded(text: str) -> str:
    return _GAP.sub(" ", text.casefold()).strip()


def wording(question: Question) -> Hashable:
    """The same for two questions that differ only in the order of their options, in case or in spacing."""
    options = sorted((folded(name), folded(text)) for name, text in question.options.items())
    return question.type, _bare(question.instructions), tuple(options)


def replaces(new: Question, old: Question) -> bool:
    """Whether new rows teach an old question again, perhaps with a few options more or fewer."""
    ours, theirs = ({*map(folded, question.options)} for question in (new, old))
    if new.type == old.type == "choice" and _bare(new.instructions) == _bare(old.instructions):
        return 2 * len(ours & theirs) > min(len(ours), len(theirs))
    return wording(new) == wording(old)


def options_tell(question: Question) -> bool:
    """Whether its options say what it is about, as "billing" does and "low" does not."""
    names = question.options.values() if question.type == "score" else question.options
    return sum(len(name) > 2 and folded(name) not in _STOCK for name in names) > 1


class Recogniser:
    def __init__(self, learned: Sequence[Question], encoder: Encoder, judges: Judges) -> None:
        self._learned, self._encoder, self._judges = learned, encoder, judges

    def by_wording(self, asked: Question) -> Recognition | None:
        """Takes no model. A choice that was learned without instructions is known by its options alone."""
        found = []
        for match, known in self._with_its_options(asked):
            same = _bare(asked.instructions) == _bare(known.instructions)
            if (same or (known.type == "choice" and not known.instructions)) and not _redescribed(asked, known, match):
                found.append((not same, len(known.options), match.place, match))
        return min(found)[-1] if found else None

    def by_meaning(self, asked: Question) -> Recognition | None:
        found = []
        for match, known in self._with_its_options(asked):
            if quoted(asked) != quoted(known) or not self._described_alike(asked, known, match):
                continue
            (ours, negated), (theirs, was_negated) = _claim(asked), _claim(known)
            cosine = float(np.prod(self._encoder.embed([ours, theirs]), axis=0).sum())
            if negated != was_negated:
                if asked.type != "noul" or any(asked.options.values()):
                    continue
                match = match._replace(columns={side: 1 - column for side, column in match.columns.items()})
            if self._same(asked, ours, theirs, cosine):
                found.append((-cosine, len(known.options), match.place, match))
        return min(found)[-1] if found else None

    def _with_its_options(self, asked: Question) -> Iterator[tuple[Recognition, Question]]:
        """The learned questions that have these options. A choice may leave some out."""
        for place, known in enumerate(self._learned):
            if known.type != asked.type or len(asked.options) > len(known.options):
                continue
            exact = {name: column for column, name in enumerate(known.options)}
            loose = {folded(name): column for name, column in exact.items()}
            columns = {name: exact.get(name, loose.get(folded(name), -1)) for name in asked.options}
            fewest = min(_TELLING, len(exact) // 2 + 1) if asked.type == "choice" else len(exact)
            if -1 not in columns.values() and len({*columns.values()}) == len(columns) >= fewest:
                yield Recognition(place, columns), known

    def _described_alike(self, asked: Question, known: Question, match: Recognition) -> bool:
        """Each description that has changed must still lie nearest to the one that it was."""
        if not (changed := _redescribed(asked, known, match)):
            return True
        old = self._encoder.embed([text or name for name, text in known.options.items()])
        cosines = self._encoder.embed([asked.options[name] for name in changed]) @ old.T
        own = cosines[range(len(changed)), [match.columns[name] for name in changed]]
        return bool(np.all(own >= np.maximum(cosines.max(1), _SAME_DESCRIPTION)))

    def _same(self, asked: Question, ours: str, theirs: str, cosine: float) -> bool:
        """Options can tell much of a question. Where they do not, opposites lie too near for a cosine to decide."""
        if folded(ours) == folded(theirs):
            return True
        if options_tell(asked):
            return cosine >= _SAME_CHOICE or "." in (ours, theirs)
        if cosine < _RELATED:
            return False
        if (judge := self._judges()) is None:
            return cosine >= _ALIKE
        return bool(np.exp(judge([(ours, theirs), (theirs, ours)])[:, 0]).min() >= _ENTAILED)


def _bare(text: str) -> str:
    return folded(text).rstrip("?.!: ")


def _redescribed(asked: Question, known: Question, match: Recognition) -> list[str]:
    """The options that both describe, in different words."""
    old = [*known.options.values()]
    pairs = ((name, text, old[match.columns[name]]) for name, text in asked.options.items())
    return [name for name, text, was in pairs if text and was and _bare(text) != _bare(was)]


def _claim(question: Question) -> tuple[str, bool]:
    """What the question asks, without its negation, and whether it had one. With no words it is a full stop."""
    if question.type != "noul":
        return affirmed(
            f"{point(question.instructions)}." if options_tell(question) else extreme(question.instructions)
        )
    stated = question.instructions or question.options["true"]
    claim, negated = affirmed(statement(stated or question.options["false"]))
    return claim, negated != (not stated)
