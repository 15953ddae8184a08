"""The command line. Each command imports what it needs, so that serving never waits for torch."""

import argparse
import gc
import json
import os
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nextmove.bench.world import TRAINING_TASKS
from nextmove.console import log_to_stderr, printable
from nextmove.conversation.dialects import format_names
from nextmove.data.files.containers import find_files
from nextmove.data.reading import Options
from nextmove.errors import NextmoveError
from nextmove.evaluate.metrics import DEFAULT_LIMITS
from nextmove.model.encoder.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER

if TYPE_CHECKING:
    from nextmove.calibration.promise import Wishes

Arguments = argparse.Namespace


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    log_to_stderr()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that drafts and scratch files are removed
    try:
        find_files(getattr(arguments, "logs", []))  # a mistyped path should not wait for torch to load
        arguments.run(arguments)
    except NextmoveError as error:
        sys.exit(printable(f"error: {error}"))
    except OSError as error:
        sys.exit(f"error: {error}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        sys.exit(130)


def _train(arguments: Arguments) -> None:
    _share_the_cores()
    from nextmove.cli.figures import print_training
    from nextmove.cli.labelled import print_learned
    from nextmove.train import Settings, train

    flags = (arguments.tools, arguments.encoder, arguments.device, arguments.seed, arguments.tune_encoder)
    settings = Settings(*flags, _wishes(arguments), arguments.start, _options(arguments), arguments.no_base)
    if manifest := train(arguments.logs, arguments.out, settings):
        print_learned(manifest.learned)
        print_training(manifest, arguments.out) if manifest.trained_tasks else print(f"Saved to {arguments.out}.")


def _calibrate(arguments: Arguments) -> None:
    from nextmove.calibration.promise import NO_WISHES
    from nextmove.cli.labelled import calibrate_both

    limits = {"ece": arguments.max_ece, "brier": arguments.max_brier}
    on_logs = partial(_calibrate_on_logs, arguments, limits)
    gated = _wishes(arguments) != NO_WISHES
    calibrate_both(arguments.model, arguments.logs, arguments.device, limits, arguments.strict, on_logs, gated)


def _calibrate_on_logs(arguments: Arguments, limits: dict[str, float], logs: list[Path]) -> None:
    from nextmove.calibrate import calibrate
    from nextmove.cli.figures import print_calibration

    flags = (arguments.tools, arguments.device, limits, arguments.strict, _wishes(arguments), _options(arguments))
    result = calibrate(arguments.model, logs, *flags)
    print_calibration(result)
    if not result.saved:
        raise NextmoveError("Calibration missed a limit under --strict. Raise the limit, or train on more tasks.")


def _evaluate(arguments: Arguments) -> None:
    if arguments.report:
        from nextmove.evaluate.report.destination import check_destination

        inputs = [arguments.model, *arguments.logs, *(arguments.tools or ()), arguments.outcomes]
        check_destination(arguments.report, inputs)
    elif arguments.no_examples:
        raise NextmoveError("--no-examples applies to the page. Add --report FILE.")
    from nextmove.cli.figures import print_evaluation
    from nextmove.cli.labelled import print_answered
    from nextmove.evaluate.run import evaluate
    from nextmove.evaluate.savings import Prices
    from nextmove.labelled.evaluate import evaluate_rows
    from nextmove.labelled.rows import separate

    prices = Prices(arguments.input_price, arguments.output_price)
    logs, lessons = separate(arguments.logs)
    flags = (arguments.tools, arguments.device, arguments.tau, prices, _options(arguments))
    on_logs = partial(evaluate, arguments.model, logs, *flags)
    if arguments.report:
        from nextmove.evaluate.report.run import Request, write_report

        shown = (not arguments.no_examples, arguments.tau)
        request = Request(arguments.report, logs, *shown, bool(lessons), arguments.skip_bad)
        report = write_report(request, on_logs)
    else:
        report = on_logs() if logs else {}
    report |= evaluate_rows(arguments.model, lessons, arguments.device) if lessons else {}
    if arguments.json:
        print(json.dumps(report))
        return
    print_answered(report.get("questions", ()))
    if "decisions" in report:
        print_evaluation(report)


def _inspect(arguments: Arguments) -> None:
    from nextmove.cli.inspecting.command import inspect

    gc.set_threshold(50_000)  # parsed records have no cycles, and looking for some takes a twentieth of the time
    inspect(arguments.logs, arguments.tools, _options(arguments), arguments.show, arguments.json)


def _serve(arguments: Arguments) -> None:
    if hasattr(signal, "SIGHUP"):  # until the model is being read there is nothing to reload
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from nextmove.model.encoder.runtimes import choose_device
    from nextmove.model.shipped import chosen_folder
    from nextmove.serve.process import Settings
    from nextmove.serve.run import serve

    key = os.environ.get("NEXTMOVE_API_KEY") if arguments.api_key is None else arguments.api_key
    model = chosen_folder(arguments.model, multilingual=True) if arguments.multilingual else arguments.model
    settings = Settings(model, choose_device(arguments.device), arguments.max_queue, key, arguments.record)
    serve(settings, arguments.host, arguments.port, arguments.workers, arguments.allow_unauthenticated)


def _demo(arguments: Arguments) -> None:
    _share_the_cores()
    from nextmove.bench.world.simulate import write_logs
    from nextmove.cli.demo import demo
    from nextmove.train import Settings

    settings = Settings(arguments.tools, arguments.encoder, arguments.device, options=_options(arguments))
    demo(arguments.logs, settings, write_logs)


def _simulate(arguments: Arguments) -> None:
    from nextmove.bench.world.simulate import write_logs, write_tools

    if arguments.tools_out:
        write_tools(arguments.tools_out)
    write_logs(arguments.out, arguments.tasks, arguments.seed)


def _bench_world(arguments: Arguments) -> None:
    from nextmove.bench.world.difficulty import measure_difficulty, print_difficulty
    from nextmove.bench.world.splits import frozen_tasks
    from nextmove.model.answering import load_encoder_alone

    report = measure_difficulty(frozen_tasks(), load_encoder_alone(None, arguments.device))
    print(json.dumps(report)) if arguments.json else print_difficulty(report)


def _bench_paper(arguments: Arguments) -> None:
    _share_the_cores()
    from nextmove.bench.paper.plan import FULL, QUICK, Plan
    from nextmove.bench.paper.run import run_paper

    names = ("out", "model", "backend", "strong", "cheap", "data", "only", "seed", "encoder", "device")
    flags = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    plan = Plan(**flags, development=arguments.development or arguments.quick, sizes=QUICK if arguments.quick else FULL)
    report = run_paper(plan, show=not arguments.json)
    if arguments.json:
        print(json.dumps(report))


def _bench_transfer(arguments: Arguments) -> None:
    _share_the_cores()
    from nextmove.bench.transfer.report import print_transfer
    from nextmove.bench.transfer.run import Plan, measure_transfer
    from nextmove.model.shipped import chosen_folder

    model = chosen_folder(arguments.model, multilingual=True) if arguments.multilingual else arguments.model
    only = [name.strip() for name in arguments.only.split(",")] if arguments.only else []
    plan = Plan(arguments.data, model, dict(arguments.without), only, arguments.limit, arguments.device)
    report = measure_transfer(plan)
    print(json.dumps(report)) if arguments.json else print_transfer(report)


def _bench_speed(arguments: Arguments) -> None:
    from nextmove.bench.speed import measure_speed, print_speed

    report = measure_speed(arguments.model, arguments.logs, arguments.device)
    print(json.dumps(report)) if arguments.json else print_speed(report)


def _bench_load(arguments: Arguments) -> None:
    from nextmove.bench.load import Plan, measure_load, print_load

    plan = Plan(arguments.agents, arguments.seconds, arguments.workers, arguments.device)
    report = measure_load(arguments.model, arguments.logs, plan)
    print(json.dumps(report)) if arguments.json else print_load(report)


def _options(arguments: Arguments) -> Options:
    return Options(arguments.format, arguments.outcomes, arguments.skip_bad)


def _wishes(arguments: Arguments) -> "Wishes":
    from nextmove.calibration.promise import Wishes

    return Wishes(arguments.risk, arguments.write_risk, arguments.shortlist_rate, arguments.rules)


def _share_the_cores() -> None:
    """torch's threads spin while they wait, which makes training many times slower when anything else is running."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def _parser() -> argparse.ArgumentParser:
    def shared(*flags: str, **settings: object) -> argparse.ArgumentParser:
        parent = argparse.ArgumentParser(add_help=False)
        parent.add_argument(*flags, **settings)  # type: ignore[arg-type]
        return parent

    folder, files = "a folder from `nextmove train`", "agent logs or labelled rows: files or folders"
    model = shared("model", metavar="MODEL", type=Path, help=folder)
    any_model = shared("model", metavar="MODEL", type=Path, nargs="?", help=folder)
    logs = shared("logs", metavar="LOGS", type=Path, nargs="+", help=files)
    any_logs = shared("logs", metavar="LOGS", type=Path, nargs="*", help=f"{files} (default: a synthetic log)")
    tools = shared("--tools", metavar="FILE", type=Path, action="append", help="a tool list; repeat it for several")
    tools.add_argument("--format", type=_format, choices=format_names(), help="the logs' dialect, in place of a guess")
    tools.add_argument("--outcomes", metavar="FILE", type=Path, help="rewards by episode id, in CSV or JSONL")
    tools.add_argument("--skip-bad", action="store_true", help="count broken records, and go on")
    encoder = argparse.ArgumentParser(add_help=False)
    either = encoder.add_mutually_exclusive_group()
    either.add_argument("--encoder", metavar="NAME_OR_FOLDER", help=f"default: {DEFAULT_ENCODER}")
    about = f"short for --encoder {MULTILINGUAL_ENCODER}"
    either.add_argument("--multilingual", dest="encoder", action="store_const", const=MULTILINGUAL_ENCODER, help=about)
    multilingual = shared("--multilingual", action="store_true", help="use the multilingual base model")
    device = shared("--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: %(default)s")
    count = _between(int, 1, 100_000)
    workers = shared("--workers", metavar="N", type=count, default=1, help="serving processes (default: 1)")
    as_json = shared("--json", action="store_true", help="print one JSON object")
    risk = _between(float, 0.001, 0.5)
    gate = shared("--risk", metavar="R", type=risk, help="choose thresholds: at most this share of calls wrong")
    gate.add_argument("--write-risk", metavar="R", type=risk, help="let the gate make writes too, at this risk")
    gate.add_argument("--shortlist-rate", metavar="R", type=_between(float, 0.5, 0.999), help="default: 0.95")
    gate.add_argument("--rules", metavar="FILE", type=Path, help="lookup rules, in JSON")

    parser = argparse.ArgumentParser(prog="nextmove", description="Learn an agent's next step from its logs.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[Arguments], None], summary: str, *parents: argparse.ArgumentParser
    ) -> argparse.ArgumentParser:
        group = benchmarks if name in ("speed", "load", "world", "paper", "transfer") else commands
        added = group.add_parser(
            name, help=summary, description=summary, parents=[*parents, device], allow_abbrev=False
        )
        added.set_defaults(run=run)
        return added

    summary = "show what nextmove reads in some logs"
    inspect = commands.add_parser(
        "inspect", help=summary, description=summary, parents=[logs, tools, as_json], allow_abbrev=False
    )
    inspect.set_defaults(run=_inspect)
    inspect.add_argument("--show", metavar="ID", help="print this episode as the model will see it")

    train = command("train", _train, "train a calibrated model on logs", logs, tools, encoder, gate)
    train.add_argument("--out", metavar="MODEL", type=Path, required=True, help="the folder to write")
    train.add_argument("--from", dest="start", metavar="MODEL", type=Path, help="go on from this model's weights")
    train.add_argument("--seed", metavar="N", type=_between(int, 0, 2**32 - 1), default=0, help="default: 0")
    train.add_argument("--no-base", action="store_true", help="never start from the base model")
    train.add_argument("--tune-encoder", action="store_true", help="also tune the encoder's top layers")

    calibrate = command("calibrate", _calibrate, "refit the temperatures on new logs", model, logs, tools, gate)
    for name, default in DEFAULT_LIMITS.items():
        calibrate.add_argument(f"--max-{name}", type=_between(float, 0, 1), default=default, help=f"default: {default}")
    calibrate.add_argument("--strict", action="store_true", help="on a miss, fail and change nothing")

    evaluate = command("evaluate", _evaluate, "score a model, and replay its gate", model, logs, tools, as_json)
    evaluate.add_argument("--tau", type=_between(float, 0, 1), help="replay the gate at this fixed threshold")
    for name in ("input", "output"):
        about = f"the LLM's price for a million {name} tokens"
        evaluate.add_argument(f"--{name}-price", metavar="PRICE", type=_between(float, 0, 10**9), help=about)
    evaluate.add_argument("--report", metavar="FILE", type=Path, help="also write the results as one HTML page")
    evaluate.add_argument("--no-examples", action="store_true", help="leave the logs' text and ids out of that page")

    summary = "answer Jev's API; with no MODEL, from the base model"
    serve = command("serve", _serve, summary, any_model, multilingual, workers)
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    serve.add_argument("--port", type=_between(int, 0, 65535), default=8080, help="default: 8080; 0 takes a free one")
    serve.add_argument("--api-key", metavar="KEY", help="require this key (default: $NEXTMOVE_API_KEY)")
    serve.add_argument("--allow-unauthenticated", action="store_true", help="listen beyond loopback with no key")
    serve.add_argument("--max-queue", metavar="N", type=count, default=128, help="requests a worker holds (128)")
    serve.add_argument("--record", metavar="FILE", type=Path, help="keep the states in a decision log, to train on")

    command("demo", _demo, "train, calibrate, evaluate, serve and ask one question", any_logs, tools, encoder)

    summary = "write training logs from the simulated world"
    simulate = commands.add_parser("simulate", help=summary, description=summary, allow_abbrev=False)
    simulate.set_defaults(run=_simulate)
    simulate.add_argument("--out", metavar="LOGS", type=Path, required=True, help="a .jsonl or .jsonl.gz file")
    simulate.add_argument("--tools-out", metavar="FILE", type=Path, help="also write the tool list, as JSON")
    simulate.add_argument("--tasks", metavar="N", type=count, default=TRAINING_TASKS, help="default: %(default)s")
    simulate.add_argument("--seed", metavar="N", type=_between(int, 0, 2**32 - 1), default=0, help="default: 0")

    benchmarks = commands.add_parser("bench", help="run a benchmark").add_subparsers(required=True, metavar="BENCHMARK")
    command("speed", _bench_speed, "time a step against re-encoding the state", any_model, any_logs, as_json)
    command("world", _bench_world, "score the baselines and the stand-in LLMs on the world's test tasks", as_json)
    load = command("load", _bench_load, "load a local server with agents", any_model, any_logs, workers, as_json)
    load.add_argument("--agents", metavar="N", type=_between(int, 1, 1000), default=32, help="default: 32")
    load.add_argument("--seconds", type=_between(float, 0.5, 3600), default=60, help="of the main run (default: 60)")

    summary = "score a model on sets that it was not trained on"
    transfer = command("transfer", _bench_transfer, summary, any_model, multilingual, as_json)
    transfer.add_argument("--data", metavar="FOLDER", type=Path, required=True, help="the public test sets")
    transfer.add_argument("--only", metavar="NAMES", help="run only these rows, with commas between")
    transfer.add_argument("--limit", metavar="N", type=count, help="draw at most this many cases for each row")
    left_out = "for the airline or agentdojo row, a model whose recipe left that source out"
    transfer.add_argument("--without", metavar="NAME=MODEL", type=_named, action="append", default=[], help=left_out)

    paper = command("paper", _bench_paper, "run the papers' experiments, beside their figures", encoder, as_json)
    measured = paper.add_mutually_exclusive_group()
    measured.add_argument(
        "--model", metavar="MODEL", type=Path, help="measure this model, and train none for the world"
    )
    measured.add_argument("--backend", metavar="URL", help="measure a Jev-compatible server: URL[,key_env=VARIABLE]")
    endpoint = "URL[,model=NAME][,key_env=VARIABLE][,input_price=P][,output_price=P]"
    paper.add_argument("--strong", metavar="ENDPOINT", action="append", help=f"a real LLM, repeatable: {endpoint}")
    paper.add_argument("--cheap", metavar="ENDPOINT", help="a real cheap LLM, in the same form")
    paper.add_argument("--data", metavar="FOLDER", type=Path, help="BFCL and tau2-bench, for experiments 6 and 7")
    paper.add_argument("--out", metavar="FOLDER", type=Path, default="paper-results", help="default: %(default)s")
    paper.add_argument("--only", metavar="N,N", type=_numbers, help="run only these experiments, from 1 to 9")
    paper.add_argument("--development", action="store_true", help="use the development tasks, which may be tuned on")
    paper.add_argument("--quick", action="store_true", help="a small run on the development tasks")
    paper.add_argument("--seed", metavar="N", type=_between(int, 0, 2**32 - 1), default=0, help="default: 0")
    return parser


def _format(text: str) -> str:
    return text.lower().replace("-", "_")


def _named(text: str) -> tuple[str, Path]:
    name, _, folder = text.partition("=")
    if not (name and folder):
        raise argparse.ArgumentTypeError("should be a name and a folder, such as airline=my-model")
    return name, Path(folder).expanduser()


def _numbers(text: str) -> list[int]:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise argparse.ArgumentTypeError("should be numbers with commas between, such as 1,2")
    return [*map(int, text.split(","))]


def _between(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"should be from {low} to {high}")
        return value

    return number
