"""A second look at a first request. On a new catalog, plain matching helps the head to rank the tools."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from nextmove.model.arrays import Floats, Ints
from nextmove.model.handmade.columns import IS_OPENING, IS_REPLY, SCORE_COLUMNS
from nextmove.model.handmade.features import Features
from nextmove.model.scorer import Logits

# A base model's two rankers of an opening: for the step to take first, and for the tool that serves the request.
FIRST_STEP, SERVING = "first_step", "serving"
TRIAGE = "triage"
RANKERS = (FIRST_STEP, SERVING, TRIAGE)

_SCALE = 10  # cosines to about the size of logits


def second_look(logits: Logits, features: Features, replies: tuple[str, ...], weights: Mapping[str, Floats]) -> Logits:
    """A base model's logits for a question that offers these kinds of reply."""
    facts = features.state_facts, features.pair_facts
    choice, reply = reranked(*facts, logits.choice, weights[FIRST_STEP if replies else SERVING]), logits.reply
    if reply is not None and replies == ("ask", "cannot") and features.state_facts[IS_OPENING] and len(choice) > 1:
        choice, reply = triaged(choice, reply, features.pair_facts, weights[TRIAGE])
    return logits._replace(choice=choice, reply=reply)


def evidence(state_facts: Floats, pair_facts: Floats, choice: Floats) -> Floats | None:
    """[tools, scores + 1] at an opening that offers a choice of tools."""
    tools = pair_facts[:, IS_REPLY] == 0
    if not state_facts[IS_OPENING] or tools.sum() < 2:
        return None
    return np.column_stack([_SCALE * pair_facts[tools][:, SCORE_COLUMNS], choice[tools]]).astype(np.float32)


def reranked(state_facts: Floats, pair_facts: Floats, choice: Floats, weights: Floats) -> Floats:
    seen = evidence(state_facts, pair_facts, choice)
    return choice if seen is None else shared_anew(choice, pair_facts[:, IS_REPLY] == 0, seen @ weights)


def shared_anew(choice: Floats, tools: NDArray[np.bool_] | Ints, ranks: Floats) -> Floats:
    """The tools share by these logits the probability that they had together."""
    choice = choice.copy()
    choice[tools] = ranks - np.logaddexp.reduce(ranks) + np.logaddexp.reduce(choice[tools])
    return choice


def three_ways(choice: Floats, reply: Floats) -> Floats:
    """The log probabilities of calling, asking and giving up, where those are all there is. Replying is first."""
    kinds = choice[0] + reply[1:] - np.logaddexp.reduce(reply[1:])
    ways: Floats = np.append(np.logaddexp.reduce(choice[1:]), kinds) - np.logaddexp.reduce(choice)
    return ways


def triage_evidence(choice: Floats, reply: Floats, pair_facts: Floats) -> Floats:
    """The three ways, a constant, and the facts of the likeliest tool."""
    return np.concatenate([three_ways(choice, reply), [1], pair_facts[1 + choice[1:].argmax()]], dtype=np.float32)


def triaged(choice: Floats, reply: Floats, pair_facts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Both again, as fitted for that question, with none of the three favoured beforehand."""
    if weights.ndim == 1:  # generation 1's: a scale, and a bias each for asking and for giving up
        call, *kinds = weights[0] * three_ways(choice, reply) + np.append(0, weights[1:])
    else:
        call, *kinds = triage_evidence(choice, reply, pair_facts) @ weights
    tools = call + choice[1:] - np.logaddexp.reduce(choice[1:])
    return np.append(np.logaddexp(*kinds), tools), np.array([-np.inf, *kinds])
