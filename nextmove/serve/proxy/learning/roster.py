"""The models that answer now, loaded and ready, so that a request never waits for the ledger or for a disk."""

import json
import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

from nextmove.conversation.events import Tool
from nextmove.errors import first_line
from nextmove.gate.inserter import Inserter
from nextmove.serve.proxy.learning.ledger.database import Ledger
from nextmove.serve.proxy.learning.ledger.models import model_folder
from nextmove.serve.proxy.learning.ledger.setups import Setup, catalog_of, likeness
from nextmove.serve.proxy.learning.options import Options

logger = logging.getLogger("nextmove")

_MOST_LOADED = 16
_RETRY_SECONDS = 60


class Starter(NamedTuple):
    """The model of the command line."""

    model: int
    inserter: Inserter
    tools: Sequence[Tool]


class Place(NamedTuple):
    names: list[str]
    inserter: Inserter | None = None
    reads: frozenset[str] | None = None  # that the model may call, as a person may have taken a hint back
    objection: str = ""  # why the model can make no call with these tools, so that they count as having none


class Roster:
    """One thread refreshes it, and any may read it."""

    def __init__(self, ledger: Ledger, options: Options, starter: Starter | None) -> None:
        self._ledger, self._options, self._starter = ledger, options, starter
        self._places: dict[str, Place] = {}
        self._loaded: dict[int, Inserter] = {}
        self._failed: dict[int, float] = {}  # when to try again
        self.failures: dict[int, str] = {}  # why a model could not be loaded

    def place(self, setup: Setup) -> Place:
        if known := self._places.get(setup.id):
            return known
        if self._starter and self.first_model(setup):
            return Place(setup.names, self._starter.inserter, None, self._starter.inserter.objection(setup.tools))
        return Place(setup.names)

    def objection(self, setup: str) -> str:
        return place.objection if (place := self._places.get(setup)) else ""

    def first_model(self, setup: Setup) -> int | None:
        """The model that a new setup starts with. With a folder, a known agent that has changed starts with none."""
        if self._starter is None or not setup.tools:
            return None
        others = (place for name, place in self._places.items() if name != setup.id)
        has_changed = self._options.folder and any(likeness(setup.names, place.names) > 0 for place in others)
        return None if has_changed else self._starter.model

    def refresh(self) -> None:
        query = "SELECT id, names, reads, waiting, iif(answering, model, NULL) FROM setups ORDER BY seen DESC"
        rows = self._ledger.rows(query)
        wanted = [*dict.fromkeys(model for *_, model in rows if model and self._options.mode == "on")][:_MOST_LOADED]
        self._loaded = {model: inserter for model in wanted if (inserter := self._load(model))}
        places = {}
        for setup, names, reads, waiting, model in rows:
            allowed, inserter = frozenset(json.loads(reads)), self._loaded.get(model)
            is_new = not (allowed or waiting)  # the coach has yet to read its hints
            is_free = self._starter and model == self._starter.model and (is_new or self._options.allow_writes)
            objection = self._objection(setup, inserter) if inserter else ""
            places[setup] = Place(json.loads(names), inserter, None if is_free else allowed, objection)
        self._places = places

    def _objection(self, setup: str, inserter: Inserter) -> str:
        if (known := self._places.get(setup)) and known.inserter is inserter:
            return known.objection
        rows = self._ledger.rows("SELECT tools, reads FROM setups WHERE id = ?", setup)
        return inserter.objection(catalog_of(rows[0])) if rows else ""

    def _load(self, model: int) -> Inserter | None:
        if self._starter and model == self._starter.model:
            return self._starter.inserter
        if model in self._loaded or time.time() < self._failed.get(model, 0):
            return self._loaded.get(model)
        try:
            inserter = Inserter(model_folder(self._ledger, model), self._options.tools)
        except Exception as error:  # its requests are forwarded
            logger.warning("A model cannot be loaded, so it does not answer: %s.", first_line(error))
            self._failed[model] = time.time() + _RETRY_SECONDS
            self.failures[model] = first_line(error)
            return None
        self.failures.pop(model, None)
        return inserter
