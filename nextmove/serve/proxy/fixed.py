"""A steward that answers from one model, and keeps nothing."""

import logging
from pathlib import Path

from nextmove.data.tool_files import ToolFiles, read_listed
from nextmove.errors import NextmoveError
from nextmove.gate.inserter import Inserter
from nextmove.gate.results import Call
from nextmove.serve.proxy.seam import Asked, Outcome, Verdict

logger = logging.getLogger("nextmove")


class Fixed:
    routes = ()

    def __init__(self, model: Path | None, tools: ToolFiles, allow_writes: bool) -> None:
        read_listed(tools)  # a bad file stops the start, which a bad model must not
        self._inserter = None
        try:
            self._inserter = Inserter(model, tools, allow_writes) if model else None
        except NextmoveError as error:
            logger.error("%s Every request is forwarded.", error)

    def decide(self, asked: Asked) -> Verdict:
        if self._inserter is None:
            return Verdict("there is no model")
        result = self._inserter.decide(asked.request)
        return Verdict(result.reason, result if isinstance(result, Call) else None)

    def finished(self, asked: Asked, verdict: Verdict, outcome: Outcome) -> None:
        pass

    def close(self) -> None:
        pass
