"""Which model answers where. Promoting, withdrawing and restoring each change one row, and move no file."""

import json
import time
from contextlib import closing
from pathlib import Path

from nextmove.errors import NextmoveError
from nextmove.model.folder import Manifest
from nextmove.serve.proxy.learning.ledger.database import Ledger, as_json
from nextmove.serve.proxy.learning.ledger.setups import likeness

MODELS = "models"
_MOST_SERVED = 16


def model_folder(ledger: Ledger, model: int) -> Path:
    return (ledger.folder or Path()) / str(ledger.value("SELECT folder FROM models WHERE id = ?", model))


def adopt(ledger: Ledger, folder: Path, manifest: Manifest) -> int:
    """Enter the model of the command line. The first time, it takes over in the setups whose tools it knows."""
    with ledger.transaction():
        if model := ledger.value("SELECT id FROM models WHERE agent IS NULL AND name = ?", manifest.name):
            ledger.update("models", model, folder=str(folder.resolve()))
            return int(model)
        model = ledger.insert("models", name=manifest.name, folder=str(folder.resolve()))
        for setup in ledger.rows("SELECT id, names FROM setups"):
            if likeness(json.loads(setup["names"]), [tool.name for tool in manifest.tools]) > 0:
                promote(ledger, setup["id"], model)
        return int(model)


def promote(ledger: Ledger, setup: str, model: int) -> None:
    ledger.run(
        """UPDATE setups SET previous = iif(model = ?, previous, model), model = ?, answering = 1, since = ?, cause = ''
        WHERE id = ?""",
        *(model, model, time.time(), setup),
    )


def withdraw(ledger: Ledger, setup: str, agent: str, cause: str) -> None:
    """Back to shadow. The agent has changed, so only later traffic is evidence, and only it is learned from."""
    ledger.update("setups", setup, answering=False, cause=cause)
    ledger.update("agents", agent, drifted=time.time(), examples=0)


def note_served(ledger: Ledger, setup: str, served: str) -> None:
    """A provider may put another LLM behind the name that was asked for, and only its replies say so."""
    (row,) = ledger.rows("SELECT agent, served, answering FROM setups WHERE id = ?", setup)
    if served in (known := json.loads(row["served"])) or len(known) >= _MOST_SERVED:
        return
    ledger.update("setups", setup, served=as_json([*known, served]))
    if known and row["answering"]:
        withdraw(ledger, setup, row["agent"], "the upstream model changed")


def restore(folder: Path, agent: str | None) -> tuple[str, str]:
    """Swap an agent's model with its previous one. Gives the agent, and the name of the model that now answers."""
    with closing(Ledger(folder)) as ledger, ledger.transaction():
        setups = ledger.rows("SELECT id, agent, model, previous FROM setups WHERE previous IS NOT NULL ORDER BY since")
        setups = [setup for setup in setups if agent in (None, setup["agent"])]
        if not setups:
            who = "no agent has a" if agent is None else f"there is no agent {agent!r} with a"
            raise NextmoveError(
                f"{folder}: {who} previous model. To stop answering, start the proxy with --mode shadow."
            )
        if len(agents := sorted({setup["agent"] for setup in setups})) > 1:
            raise NextmoveError(
                f"{folder}: several agents have a previous model. Give --agent one of {', '.join(agents)}."
            )
        latest = setups[-1]
        for setup in setups:
            if setup["model"] == latest["model"]:
                promote(ledger, setup["id"], setup["previous"])
                ledger.update("models", setup["previous"], retired=False)
        ledger.update("models", latest["model"], retired=True)
        return latest["agent"], ledger.value("SELECT name FROM models WHERE id = ?", latest["previous"])
