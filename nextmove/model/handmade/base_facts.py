"""The further facts that a head needs when it knows no tool by name: who leads the field, and who is ready."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import log

import numpy as np
from numpy.typing import NDArray

from nextmove.model.arrays import Floats, softmax
from nextmove.model.encoder.encoder import Encoder, Encoding, Passage
from nextmove.model.encoder.tokens import Match
from nextmove.model.handmade.columns import CALL, READINESS, SCORES, Facts, named
from nextmove.model.handmade.history import History
from nextmove.model.handmade.lexicon import Judgments
from nextmove.model.handmade.options import OptionFacts
from nextmove.model.handmade.reach import Reach
from nextmove.model.handmade.readiness import Supply
from nextmove.model.handmade.schemas import Schemas

_SAID_TOKENS = 64
_SHARPNESS = 20
_WIDEST_GAP = 0.3

_Mask = NDArray[np.bool_]


class Situation:
    """One state, with its called tools' facts and the encodings of its latest two requests. `facts` are its own."""

    def __init__(
        self,
        history: History,
        calls: Mapping[str, Facts],
        requests: Sequence[Encoding],
        encoder: Encoder,
        judgments: Judgments,
    ) -> None:
        h = self._h = history
        self._requests, self._request, self._supply = requests, requests[-1].vector, Supply(h, judgments)
        self._judgments, tone = judgments, judgments.tone(h, self._request)
        self._agreed, self._careful = tone["agreed"], tone["careful"]
        self._asked = {"request": judgments.telling(h.request.words), "requests": judgments.telling(h.asked.words)}
        # A bare "yes" means whatever the assistant has just proposed.
        said = h.proposal
        self._said = encoder.encode([Passage(said, _SAID_TOKENS, _SAID_TOKENS)])[0].vector * bool(said)

        of_last = calls[h.last_call.event.tool] if h.after_call else dict.fromkeys(CALL, 0.0)
        from_user = h.after_call and bool(h.mentioned(h.last_call.arguments.keys()))
        self._walking = of_last["left"] > 0 and not from_user  # through the list in an earlier result
        self.facts: Facts = {
            "has system": bool(h.system),
            **tone,
            "proposal": bool(said),
            "wrote in turn": not all(map(judgments.reads, h.times_in_turn)),
            "just wrote": bool(h.turn) and not judgments.reads(h.last_call.event.tool),
            "bare call": h.after_call and not h.last_call.arguments,
            "from user": from_user,
            "walking": self._walking,
            **{f"last tool {name}": fact for name, fact in of_last.items()},
            "opening": len(h.requests) == 1 and not h.calls,
        }

    def pair_facts(self, options: OptionFacts, schemas: Schemas, reach: Reach, latest: Match) -> Facts:
        """`latest` is the latest request's match."""
        tools, reads = options.is_tool, schemas.reads
        waiting = tools & np.array([name not in self._h.times for name in options.names])
        facts = self._scores(options, schemas, reach, latest)
        for name in SCORES:
            top = facts[f"top {name}"] = facts[name][tools].max(initial=0)
            facts[f"{name} gap"] = np.maximum(facts[name] - top, -_WIDEST_GAP) * tools

        readiness, known = self._readiness(options, schemas)
        facts |= named(READINESS, readiness.T)
        ready, has_new, ever = facts["ready"], facts["mean new"], reach.request
        goal, open_goal = _focus(facts["blend"], tools), _focus(ever, waiting)
        supplies = schemas.gives.total(_needs(schemas, known, (goal + open_goal) / 2)) * reads * waiting
        again = np.array([self._h.after_call and name == self._h.last_call.event.tool for name in options.names])
        moves = {
            "supplies": supplies,
            "ready supplies": supplies * ready,
            "lookup": reads * (ready * waiting + has_new),
            "proposed": _focus(facts["said cosine"] + ever / 2, tools & ~reads) * self._agreed * waiting,
            "walks on": again * self._walking,
            "again with new": again * has_new,
        }
        focuses = {
            "open goal": open_goal,
            "ready goal": _focus(ever / 2 + 0.3 * ready, waiting),
            "ready lookup": _focus(ever / 2 + 0.3 * moves["lookup"], reads),
        }
        # What a request says beyond the tool's own words is its values, or else another subject.
        asked = self._asked["request"]
        beyond = len(asked) - schemas.all_words.total(dict.fromkeys(asked, 1.0))
        own = {"reads": reads, "words beyond": np.log1p(beyond), "share beyond": beyond / max(len(asked), 1)}
        return {
            **(facts | moves | focuses | own),
            "goal": goal,
            "has schema": schemas.given,
            "described": schemas.described,
            "needs consent": tools * ~reads * self._careful * (1 - self._agreed),
            # The rest are the same for every option.
            **named(READINESS, goal @ readiness, "goal's {}"),
            **{f"goal's {name}": goal @ fact for name, fact in (own | {"waiting": waiting}).items()},
            **{f"{name}'s ready": focus @ ready for name, focus in focuses.items()},
            **{f"{name}'s best cosine": focus @ ever for name, focus in focuses.items()},
            **{f"top {name}": move.max() for name, move in moves.items()},
            "top waiting read": (reach.phrase * waiting * reads).max(),
            "top waiting write": (reach.phrase * waiting * ~reads).max(),
            "subject": options.subject @ self._request,
            "best subject": reach.subject,
            "options": log(len(tools)),
        }

    def _scores(self, options: OptionFacts, schemas: Schemas, reach: Reach, latest: Match) -> Facts:
        """Ways to say how well each option suits the requests."""
        scores: Facts = {
            "cosine": options.vectors @ self._request,
            "best cosine": reach.request,
            "said cosine": options.vectors @ self._said,
            "phrase cosine": reach.phrase,
            "name cosine": options.name_vectors @ self._request,
            "explained": latest.explained @ latest.weights / latest.weights.sum(),
            "found": options.texts.mean(latest.found),
        }
        for source, asked in self._asked.items():
            rarity = {word: schemas.rarity[word] for word in asked if word in schemas.rarity}
            scores[f"own words in {source}"] = schemas.own_words.total(rarity) / (2 + len(asked))
            scores[f"all words in {source}"] = schemas.all_words.total(rarity) / (2 + len(asked))
        blend = 2 * scores["cosine"] + scores["explained"] + scores["found"] + scores["all words in request"]
        return scores | {"blend": blend / 4}

    def _readiness(self, options: OptionFacts, schemas: Schemas) -> tuple[Floats, Sequence[list[float]]]:
        """The facts of each option, and how well each of its parameters is known."""
        tokens = np.concatenate([each.tokens.codes * each.tokens.scales[:, None] for each in self._requests])
        nearness = self._judgments.nearness(schemas.vectors, tokens)
        rows = map(self._supply.facts, options.names, schemas.required, (nearness[span] for span in schemas.spans))
        facts, known = zip(*rows, strict=True)
        return np.array(facts, np.float32) * (schemas.given & options.is_tool)[:, None], known


def _focus(score: np.ndarray, among: _Mask) -> Floats:
    return (softmax(_SHARPNESS * score - 1e3 * ~among) * among).astype(np.float32)


def _needs(schemas: Schemas, known: Sequence[list[float]], goal: Floats) -> dict[str, float]:
    """By word, how much the likely goals lack a value of that name."""
    needs: dict[str, float] = defaultdict(float)
    for required, chances, share in zip(schemas.required, known, goal.tolist(), strict=True):
        for parameter, chance in zip(required, chances, strict=True):
            for word in parameter.thing:
                needs[word] += share * (1 - chance)
    return needs
