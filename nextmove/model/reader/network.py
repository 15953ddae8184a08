"""The reader's networks: two layers of attention over the frozen encoder's vectors, and what is read off them.

They are written once, for numpy and torch alike.
Shapes: B cases, T tokens, K tools, D hidden units.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nextmove.model.arrays import Floats

Array = Any  # a numpy array or a torch tensor
Weights = Mapping[str, Array]

LAYERS = 2
PARTS = 3  # of a turn. A token's marks start with its part, and then whether it is that part's own vector
_SUBJECT = 0.5
# How fast each head's attention fades with distance, backwards and forwards. A negation reaches a few words ahead.
_FADING = np.array([(0.4, 4), (4, 0.4), (0.08, 0.5), (0.01, 0.01)], np.float32)
_NEVER = 1e4


def _softmax(x: Floats) -> Floats:
    weights = np.exp(x - x.max(-1, keepdims=True))
    shares: Floats = weights / weights.sum(-1, keepdims=True)
    return shares


class Operators(NamedTuple):
    """Those that numpy and torch do not share, or that training changes."""

    relu: Callable[[Array], Array] = lambda x: np.maximum(x, 0)
    softmax: Callable[[Array], Array] = _softmax
    norm: Callable[[Array], Array] = lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    most: Callable[[Array, int], Array] = np.max
    array: Callable[[Floats], Array] = np.asarray
    dropout: Callable[[Array], Array] = lambda x: x


class Text(NamedTuple):
    vectors: Array  # [B, T, encoder width]
    marks: Array  # [B, T, marks]: whose each token is, and where it stands
    padding: Array  # [B, T]: 1 where there is no token


class Offer(NamedTuple):
    """Some tools, against the tokens of a turn."""

    nearness: Array  # [B, K, T, ways]: of each token to the tool
    found: Array  # [B, K, ways]: of the tool's name in the turn


def attended(w: Weights, text: Text, do: Operators) -> Array:
    """[B, T, D]"""
    state = do.dropout(text.vectors @ w["vectors"])
    # Much of a token's vector is its passage's subject. What is left carries over from one subject to another.
    parts, leads = text.marks[..., :PARTS], text.marks[..., PARTS : PARTS + 1]
    state = (
        state - _SUBJECT * (parts * (1 - leads)) @ ((parts * leads).swapaxes(1, 2) @ state) + text.marks @ w["marks"]
    )
    cases, tokens, _ = state.shape
    bias = do.array(_nearby(tokens)) - _NEVER * text.padding[:, None, None]
    for layer in range(LAYERS):
        heads = (do.norm(state) @ w[f"attend{layer}"]).reshape(cases, tokens, 3 * len(_FADING), -1).swapaxes(1, 2)
        query, key, value = (heads[:, part * len(_FADING) : (part + 1) * len(_FADING)] for part in range(3))
        mixed = do.softmax(query @ key.swapaxes(2, 3) / 4 + bias) @ value
        state = state + mixed.swapaxes(1, 2).reshape(cases, tokens, -1) @ w[f"join{layer}"]
        state = state + do.relu(do.norm(state) @ w[f"widen{layer}"]) @ w[f"narrow{layer}"]
    return do.norm(state)


def of_each(w: Weights, text: Text, do: Operators) -> Array:
    """A logit for each token, [B, T]."""
    return (attended(w, text, do) @ w["out"])[..., 0]


def of_turn(w: Weights, text: Text, offer: Offer, do: Operators) -> tuple[Array, Array]:
    """Logits: of what the turn does, [B, acts], and of whether it wants or rules out each tool, [B, K, 2]."""
    state = attended(w, text, do)
    (cases, tokens, _), (_, tools, _, ways) = state.shape, offer.nearness.shape
    # A tool attends to the tokens that speak of it, and learns from them what their place says, such as a negation.
    pull = (offer.nearness.reshape(-1, tools * tokens, ways) @ w["nearness"]).reshape(cases, tools, tokens, -1)
    pull = pull + (text.marks @ w["parts"] + state @ w["token"] / 4 - _NEVER * text.padding[..., None])[:, None]
    focus = do.softmax(pull.swapaxes(2, 3))  # [B, K, looks, T]
    read = (focus.reshape(cases, -1, tokens) @ state).reshape(cases, tools, -1)
    matched = (focus @ offer.nearness).reshape(cases, tools, -1)
    hidden = do.relu(read @ w["read"] + matched @ w["matched"] + offer.found @ w["found"] + state[:, :1] @ w["whole"])
    hidden = hidden + do.relu(hidden @ w["own"] + do.most(hidden, 1)[:, None] @ w["rivals"])
    # The message's own vector votes directly too, as that carries over best to new wordings.
    acts = (state[:, :1] @ w["out"] + do.dropout(text.vectors[:, :1]) @ w["gist"])[:, 0]
    return acts, hidden @ w["verdicts"] + acts[:, None] @ w["implied"]


def _nearby(tokens: int) -> Floats:
    """[heads, T, T]"""
    ahead = np.arange(tokens, dtype=np.float32) - np.arange(tokens, dtype=np.float32)[:, None]
    bias: Floats = -np.maximum(-ahead * _FADING[:, :1, None], ahead * _FADING[:, 1:, None])
    return bias
