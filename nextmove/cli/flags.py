"""The flags that several commands take, and what they stand for."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from nextmove.cli.parser import Arguments, Parser
from nextmove.conversation.dialects import format_names
from nextmove.cost import Prices, chosen_prices, listed_prices
from nextmove.data.reading import Options
from nextmove.errors import NextmoveError
from nextmove.model.encoder.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER

if TYPE_CHECKING:
    from nextmove.calibration.promise import Wishes

_FOLDER, _FILES = (
    "a folder from `nextmove train`, or a Hugging Face id",
    "agent logs or labelled rows: files or folders",
)


def between(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"should be from {low} to {high}")
        return value

    return number


count = between(int, 1, 100_000)


def model(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help=_FOLDER)


def any_model(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, nargs="?", help=_FOLDER)


def logs(parser: Parser) -> None:
    parser.add_argument("logs", metavar="LOGS", type=Path, nargs="+", help=_FILES)


def any_logs(parser: Parser) -> None:
    parser.add_argument("logs", metavar="LOGS", type=Path, nargs="*", help=f"{_FILES} (default: a synthetic log)")


def reading(parser: Parser) -> None:
    parser.add_argument("--tools", metavar="FILE", type=Path, action="append", help="a tool list; repeat for several")
    parser.add_argument("--format", type=_format, choices=format_names(), help="the logs' dialect, in place of a guess")
    parser.add_argument("--outcomes", metavar="FILE", type=Path, help="rewards by episode id, in CSV or JSONL")
    parser.add_argument("--skip-bad", action="store_true", help="count broken records, and go on")


def reading_options(arguments: Arguments) -> Options:
    return Options(arguments.format, arguments.outcomes, arguments.skip_bad)


def encoder(parser: Parser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--encoder", metavar="NAME_OR_FOLDER", help=f"default: {DEFAULT_ENCODER}")
    about = f"short for --encoder {MULTILINGUAL_ENCODER}"
    either.add_argument("--multilingual", dest="encoder", action="store_const", const=MULTILINGUAL_ENCODER, help=about)


def multilingual(parser: Parser) -> None:
    parser.add_argument("--multilingual", action="store_true", help="use the multilingual base model")


def device(parser: Parser) -> None:
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: %(default)s")


def workers(parser: Parser) -> None:
    parser.add_argument("--workers", metavar="N", type=count, default=1, help="serving processes (default: 1)")


def seed(parser: Parser) -> None:
    parser.add_argument("--seed", metavar="N", type=between(int, 0, 2**32 - 1), default=0, help="default: 0")


def as_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def gate(parser: Parser) -> None:
    risk, about = between(float, 0.001, 0.5), "make the reads that lower the bill most, or that save the most turns"
    parser.add_argument("--goal", choices=("cost", "turns", "none"), help=about)
    about = "under a goal, the share of the gate's calls that may be needless (default: a third)"
    parser.add_argument("--max-needless", metavar="SHARE", type=between(float, 0, 1), help=about)
    parser.add_argument("--risk", metavar="R", type=risk, help="choose thresholds: at most this share of calls wrong")
    parser.add_argument("--write-risk", metavar="R", type=risk, help="let the gate make writes too, at this risk")
    parser.add_argument("--shortlist-rate", metavar="R", type=between(float, 0.5, 0.999), help="default: 0.95")
    parser.add_argument("--rules", metavar="FILE", type=Path, help="lookup rules, in JSON")


def wishes(arguments: Arguments) -> "Wishes":
    from nextmove.calibration.promise import Wishes

    return Wishes._make(getattr(arguments, name) for name in Wishes._fields)


def prices(parser: Parser) -> None:
    parser.add_argument("--llm", metavar="NAME", help="take this LLM's listed prices (default: those of the logs' own)")
    for name in ("input", "output", "cache-read", "cache-write"):
        about = f"the LLM's price for a million {name} tokens"
        parser.add_argument(f"--{name}-price", metavar="PRICE", type=between(float, 0, 10**9), help=about)


def given_prices(arguments: Arguments) -> Prices | None:
    given = (arguments.input_price, arguments.output_price, arguments.cache_read_price, arguments.cache_write_price)
    if None in given[:2] and arguments.llm and not listed_prices(arguments.llm):
        raise NextmoveError(f"No prices are listed for {arguments.llm!r}. Give --input-price and --output-price.")
    if given[:2] == (None, None) != given[2:] and not arguments.llm:
        raise NextmoveError("The cache's prices need the others. Add --llm, or --input-price and --output-price.")
    return chosen_prices(arguments.llm, *given)


def share_the_cores() -> None:
    """torch's threads spin while they wait, which makes training many times slower when anything else is running."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def _format(text: str) -> str:
    return text.lower().replace("-", "_")
