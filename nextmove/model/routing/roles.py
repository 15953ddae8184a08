"""Tell by its meaning whether an option is a tool, some kind of reply, or calling whichever tool fits."""

import tomllib
from collections.abc import Mapping, Sequence
from importlib.resources import files

import numpy as np

from nextmove.model.arrays import Floats
from nextmove.model.routing.intent import Embed, Fitter, log_odds, whole, wordings
from nextmove.model.scorer import REPLIES

TOOL, ANY_TOOL = "tool", "call"
_ROLES = (*REPLIES, ANY_TOOL)


def fit_roles(embed: Embed, tools: Sequence[str]) -> dict[str, Floats]:
    """`tools` are the texts of real ones, beside the few that `wordings.toml` has."""
    listed = tomllib.loads(files(__package__).joinpath("roles.toml").read_text(encoding="utf-8"))
    option, named = wordings()["option"], {text for texts in listed.values() for text in texts}
    asking = ("ask ", "clarif", "request ")
    listed["answer"] = [text for text in option["reply"] if text not in named and not text.startswith(asking)]
    listed[TOOL] = [text for text in (*option["other"], *tools) if text not in named]
    fitter = Fitter(embed, [text for texts in listed.values() for text in texts])
    others = {role: [text for name, texts in listed.items() if name != role for text in texts] for role in _ROLES}
    return fitter.weights | {role: fitter.fit(whole, listed[role], others[role]) for role in _ROLES}


class Roles:
    def __init__(self, weights: Mapping[str, Floats], embed: Embed) -> None:
        self._weights, self._embed = weights, embed

    def of(self, texts: Sequence[str]) -> list[str]:
        """A role goes to one option at most, so that a tool such as `reply_to_email` cannot share a reply's score."""
        roles = [TOOL] * len(texts)
        if not texts:
            return roles
        odds = log_odds(self._weights, _ROLES, texts, self._embed)  # [texts, roles]
        # An option that is half one kind of reply and half another is still no tool.
        no_tool = (odds - odds.min(1, keepdims=True)).sum(1) + odds.min(1) > 0
        for column, role in enumerate(_ROLES):
            claims = np.where(no_tool & (odds.argmax(1) == column), odds[:, column], -np.inf)
            if np.isfinite(claims.max()):
                roles[claims.argmax()] = role
        return roles
