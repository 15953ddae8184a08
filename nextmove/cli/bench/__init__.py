"""`nextmove bench`, one module a benchmark."""

from nextmove.cli.bench import load, overhead, paper, probes, proxy, savings, speed, transfer, world
from nextmove.cli.parser import Commands

_BENCHMARKS = (
    speed,
    world,
    load,
    proxy,
    overhead,
    transfer,
    probes,
    paper,
    savings,
)


def add(commands: Commands) -> None:
    benchmarks = commands.add_parser("bench", help="run a benchmark").add_subparsers(required=True, metavar="BENCHMARK")
    for benchmark in _BENCHMARKS:
        benchmark.add(benchmarks)
