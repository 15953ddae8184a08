"""`nextmove bench paper`."""

import argparse
import json
from pathlib import Path

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command


def add(commands: Commands) -> None:
    summary = "run the papers' experiments, beside their figures"
    parser = add_command(
        commands, "paper", _bench_paper, summary, flags.encoder, flags.seed, flags.as_json, flags.device
    )
    measured = parser.add_mutually_exclusive_group()
    measured.add_argument(
        "--model", metavar="MODEL", type=Path, help="measure this model, and train none for the world"
    )
    measured.add_argument("--backend", metavar="URL", help="measure a Jev-compatible server: URL[,key_env=VARIABLE]")
    endpoint = "URL[,model=NAME][,key_env=VARIABLE][,input_price=P][,output_price=P]"
    parser.add_argument("--strong", metavar="ENDPOINT", action="append", help=f"a real LLM, repeatable: {endpoint}")
    parser.add_argument("--cheap", metavar="ENDPOINT", help="a real cheap LLM, in the same form")
    parser.add_argument("--data", metavar="FOLDER", type=Path, help="BFCL and tau2-bench, for experiments 6 and 7")
    parser.add_argument("--out", metavar="FOLDER", type=Path, default="paper-results", help="default: %(default)s")
    parser.add_argument("--only", metavar="N,N", type=_numbers, help="run only these experiments, from 1 to 9")
    parser.add_argument("--development", action="store_true", help="use the development tasks, which may be tuned on")
    parser.add_argument("--quick", action="store_true", help="a small run on the development tasks")


def _bench_paper(arguments: Arguments) -> None:
    flags.share_the_cores()
    from nextmove.bench.paper.plan import FULL, QUICK, Plan
    from nextmove.bench.paper.run import run_paper

    names = ("out", "model", "backend", "strong", "cheap", "data", "only", "seed", "encoder", "device")
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    plan = Plan(**given, development=arguments.development or arguments.quick, sizes=QUICK if arguments.quick else FULL)
    report = run_paper(plan, show=not arguments.json)
    if arguments.json:
        print(json.dumps(report))


def _numbers(text: str) -> list[int]:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise argparse.ArgumentTypeError("should be numbers with commas between, such as 1,2")
    return [*map(int, text.split(","))]
