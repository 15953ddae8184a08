"""The rows of the two tables: what each reads, how it is scored, and the figures to compare with."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nextmove.bench.paper.bfcl import FILES as BFCL_FILES
from nextmove.bench.transfer import agent_sets
from nextmove.bench.transfer.cases import Case
from nextmove.bench.transfer.intent_sets import BANKING77, BANKING77_TRAIN, CLINC150, MASSIVE, MASSIVE_TRAIN, Intents
from nextmove.model.encoder.encoder import MULTILINGUAL_ENCODER

IN_THE_RECIPE = ("airline", "agentdojo")  # their training splits are sources of the base model
ECE_TARGETS = {"must": 0.10, "aim": 0.05}


class Row(NamedTuple):
    title: str
    files: list[Path]
    read: Callable[[Path], list[Case]]
    measure: str = "accuracy"
    reference: str = ""
    must: float | None = None
    aim: float | None = None
    taught: Intents | None = None  # what its own model is trained on
    encoder: str | None = None


def _which(title: str, live: bool, cosine: float, must: float, aim: float) -> Row:
    reference = f"cosine {cosine:.3f}; Jev 0.984 overall"
    return Row(title, BFCL_FILES, partial(agent_sets.bfcl_which, live=live), "accuracy", reference, must, aim)


def _whether(title: str, live: bool, reference: str, must: float, aim: float) -> Row:
    return Row(
        title, BFCL_FILES, partial(agent_sets.bfcl_whether, live=live), "balanced_accuracy", reference, must, aim
    )


def _logged(name: str, reference: str, must: float, aim: float) -> Row:
    read = partial(agent_sets.logged, name)
    return Row(f"{name}: next action", agent_sets.log_files(name), read, "accuracy", reference, must, aim)


def _named(title: str, test: Intents, jev: float, must: float | None = None) -> Row:
    return Row(f"{title}, from label names", [test.file], test.cases, "macro_f1", f"Jev {jev}", must, jev)


def _trained(title: str, train: Intents, test: Intents, reference: str, must: float, aim: float) -> Row:
    read = partial(test.cases, taught=train)
    return Row(title, [train.file, test.file], read, "accuracy", reference, must, aim, train)


_TAU2 = "always replying 0.42; Jev 0.718 on other logs"
ROWS = {
    "bfcl-multiple": _which("BFCL multiple: which tool", False, 0.980, 0.98, 0.99),
    "bfcl-live-multiple": _which("BFCL live_multiple: which tool", True, 0.888, 0.93, 0.96),
    "bfcl-call": _whether("BFCL: call or not", False, "Jev 0.52 in the paper", 0.82, 0.92),
    "bfcl-live-call": _whether("BFCL live: call or not", True, "Jev 0.83 elsewhere", 0.74, 0.85),
    "when2call": Row(
        "When2Call: call, ask or cannot",
        [agent_sets.WHEN2CALL],
        agent_sets.when2call,
        reference="chance 0.33; Jev 0.81",
        must=0.63,
        aim=0.81,
    ),
    "retail": _logged("retail", _TAU2, 0.62, 0.72),
    "airline": _logged("airline", _TAU2, 0.52, 0.72),
    "agentdojo": _logged("agentdojo", "always replying 0.23", 0.48, 0.70),
    "banking77": _named("Banking77", BANKING77, 0.797, 0.65),
    "clinc150": _named("CLINC150", CLINC150, 0.893),
    "functionchat": Row(
        "FunctionChat, in Korean",
        [agent_sets.FUNCTIONCHAT],
        agent_sets.functionchat,
        "balanced_accuracy",
        "chance 0.33",
    ),
    "portuguese": Row("Portuguese requests, English tools", [MASSIVE.file], MASSIVE.as_tools),
    "banking77-trained": _trained("Banking77", BANKING77_TRAIN, BANKING77, "", 0.90, 0.93),
    "massive-trained": _trained(
        "MASSIVE, English to Portuguese", MASSIVE_TRAIN, MASSIVE, "a linear classifier 0.74", 0.72, 0.80
    )._replace(encoder=MULTILINGUAL_ENCODER),
}
