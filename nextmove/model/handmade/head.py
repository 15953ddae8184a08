"""The head: an ensemble of small networks that score each (state, option) pair and say whether the task is done.

It is written once, for numpy and torch alike, so training and serving cannot drift apart.
Shapes: M members, B states, K options, H hidden units of a state, P of a pair, A ways to attend.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nextmove.model.arrays import Floats, Ints, places_in, softmax
from nextmove.model.handmade.features import Features
from nextmove.model.scorer import Logits

Array = Any  # a numpy array or a torch tensor


class Outputs(NamedTuple):
    choice: Array  # [M, B, K]
    done: Array  # [M, B]
    reply: Array = None  # [M, B, REPLIES], where the head has learned what a reply would do


class Inputs(NamedTuple):
    words: Array  # [B, M H]: the weighted sum of the rows of "words" for the state's terms
    vectors: Array  # [B, vector width]
    state_facts: Array  # [B, state facts]
    pair_facts: Array  # [B, K, pair facts]
    identities: Array  # [B, K]


class Operators(NamedTuple):
    """Those that numpy and torch do not share, or that training changes."""

    relu: Callable[[Array], Array] = lambda x: x.clip(min=0)
    rows: Callable[[Array, Array], Array] = lambda table, places: table[:, places]
    columns: Callable[[Array, Array], Array] = lambda table, places: np.take_along_axis(table, places[None], -1)
    attend: Callable[[Array], Array] = lambda x: softmax(x).astype(np.float32)
    dropout: Callable[[Array], Array] = lambda x: x


def forward(w: Mapping[str, Array], inputs: Inputs, do: Operators) -> Outputs:
    members, hidden, _ = w["mix"].shape
    states, options = inputs.identities.shape
    state_facts = (inputs.state_facts - w["state_mean"]) / w["state_scale"]
    pair_facts = ((inputs.pair_facts - w["pair_mean"]) / w["pair_scale"]).reshape(states * options, -1)

    def of_pairs(layer: Array) -> Array:
        """One wide product for all members is several times faster than one each."""
        wide = pair_facts @ layer.swapaxes(0, 1).reshape(layer.shape[1], -1)
        return wide.reshape(states * options, members, -1).swapaxes(0, 1).reshape(members, states, options, -1)

    words = inputs.words.reshape(states, members, hidden).swapaxes(0, 1)
    text = do.dropout(words + inputs.vectors[:, : w["vectors"].shape[1]] @ w["vectors"])  # [M, B, H]
    pairs = do.rows(w["tools"], inputs.identities) + of_pairs(w["pair_facts"])  # [M, B, K, P]
    direct = of_pairs(w["pair_scores"]).swapaxes(2, 3)  # [M, B, 1 + A, K]
    # The options that the request speaks of say much about it, in whatever words it is put.
    company = (do.attend(direct[:, :, 1:]) @ pairs).reshape(members, states, -1) @ w["company"]
    state = text + do.dropout(company) + state_facts @ w["state_facts"] + w["state_bias"]
    state = state + do.relu(state @ w["mix"])

    # What is known of a tool by name enters twice: beside the pair's facts, and as a direct vote of the state.
    pairs = do.relu(pairs + (state @ w["to_pairs"])[:, :, None]).reshape(members, states * options, -1)
    pairs = pairs + do.relu(pairs @ w["deep"] + w["deep_bias"])
    votes = do.columns(state @ w["votes"].swapaxes(1, 2), inputs.identities)
    choice = (pairs * w["score"].swapaxes(1, 2)).sum(-1).reshape(members, states, -1) + direct[:, :, 0] + votes

    summary = do.relu(text @ w["done_text"] + state_facts @ w["done_facts"] + w["done_bias"])
    done = ((summary + text) @ w["done"] + w["done_prior"])[..., 0]
    return Outputs(choice, done, state @ w["reply"] if "reply" in w else None)


def look_up(vocabulary: Ints, terms: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """The rows and weights of those terms that are in the sorted vocabulary."""
    rows, known = places_in(vocabulary, terms)
    return rows[known], weights[known]


class Head:
    """A trained head, in numpy. Its logits are the mean of its members', or those of one alone."""

    def __init__(self, weights: Mapping[str, Array], member: int | None = None) -> None:
        self._weights = {**weights, "words": weights["words"].astype(np.float32)}  # numpy is slow to widen a half
        self._members = slice(None) if member is None else slice(member, member + 1)

    def __call__(self, features: Features) -> Logits:
        rows, weights = look_up(self._weights["vocabulary"], features.terms, features.term_weights)
        words = weights @ self._weights["words"][rows]
        inputs = (words, features.vectors, features.state_facts, features.pair_facts, features.identities)
        each = forward(self._weights, Inputs(*(array[None] for array in inputs)), Operators())
        choice, done = each.choice[self._members].mean(0)[0], float(each.done[self._members].mean())
        reply = None if each.reply is None else each.reply[self._members].mean(0)[0]
        return Logits(choice, done, reply, features.truncated)
