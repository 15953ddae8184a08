"""The flags of `nextmove proxy` for learning, auditing and keeping count."""

import argparse
import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Parser
from nextmove.errors import NextmoveError
from nextmove.serve.proxy.learning.options import Options

if TYPE_CHECKING:
    from nextmove.serve.proxy.seam import Steward

_LEARNING_AUDIT_RATE = 0.05


def add_flags(parser: Parser) -> None:
    share, usual = flags.between(float, 0, 1), Options()
    parser.add_argument(
        "--tau", type=share, help="let MODEL make reads from this probability, in place of its own rule"
    )
    add = parser.add_argument_group("learning and metering").add_argument
    add("--learn", metavar="FOLDER", type=Path, help="record traffic there, train on it, and answer once that pays")
    add("--holdout", metavar="SHARE", type=share, default=0.0, help="leave this share of episodes ungated, to compare")
    about = f"check the model on this share of episodes (default: {_LEARNING_AUDIT_RATE} with --learn, or else 0)"
    add("--audit-rate", metavar="SHARE", type=share, help=about)
    about = "tasks before the first training (default: %(default)s)"
    add("--min-tasks", metavar="N", type=flags.between(int, 12, 100_000), default=usual.min_tasks, help=about)
    about = "is given LOG --out MODEL (default: nextmove train --goal cost)"
    add("--trainer", metavar="COMMAND", type=_command, default=usual.trainer, help=about)
    about = "how long an episode is kept (default: %(default)s)"
    add("--keep-days", metavar="N", type=flags.between(float, 0.001, 36_500), default=usual.keep_days, help=about)
    about = "the most that all episodes may take (default: %(default)s)"
    add("--keep-mb", metavar="N", type=flags.between(float, 1, 10**6), default=usual.keep_mb, help=about)
    add("--redact", action="store_true", help="record stand-ins for personal data")
    flags.prices(parser)


def open_steward(arguments: Arguments) -> "Steward":
    from nextmove.serve.proxy.learning.steward import Learner

    if os.name == "nt" and (arguments.learn or arguments.audit_rate or arguments.holdout or arguments.mode == "shadow"):
        raise NextmoveError("--learn, --audit-rate, --holdout and --mode shadow do not work on Windows. Use WSL.")
    if arguments.tau is not None and not arguments.model:
        raise NextmoveError("--tau goes with a MODEL. A learned model chooses its reads for the goal of cost.")
    if arguments.allow_writes and not arguments.model:
        raise NextmoveError("--allow-writes goes with a MODEL that has a --write-risk. A learned model makes reads.")
    os.umask(0o077)  # whatever the proxy writes is for its owner alone
    prices = flags.given_prices(arguments)
    same = (
        "model",
        "tools",
        "mode",
        "allow_writes",
        "tau",
        "holdout",
        "min_tasks",
        "trainer",
        "keep_days",
        "keep_mb",
        "redact",
    )
    options = Options(arguments.learn, prices=prices, **{name: getattr(arguments, name) for name in same})
    usual_rate = _LEARNING_AUDIT_RATE if arguments.learn else 0.0
    audit_rate = usual_rate if arguments.audit_rate is None else arguments.audit_rate
    return Learner(replace(options, audit_rate=audit_rate)).start()


def _command(text: str) -> list[str]:
    if not (words := shlex.split(text)):
        raise argparse.ArgumentTypeError("should be a command")
    if not shutil.which(words[0]):  # or it would show only at the first training, perhaps days later
        raise argparse.ArgumentTypeError(f"{words[0]} is not a program on the PATH")
    return words
