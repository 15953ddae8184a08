"""`nextmove bench world`."""

import json

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command


def add(commands: Commands) -> None:
    summary = "score the baselines and the stand-in LLMs on the world's test tasks"
    add_command(commands, "world", _bench_world, summary, flags.as_json, flags.device)


def _bench_world(arguments: Arguments) -> None:
    from nextmove.bench.world.difficulty import measure_difficulty, print_difficulty
    from nextmove.bench.world.splits import frozen_tasks
    from nextmove.model.engine import Model, open_engine
    from nextmove.model.folder import Manifest

    encoder_alone = Model(open_engine(None, arguments.device, manifest=Manifest("")))
    report = measure_difficulty(frozen_tasks(), encoder_alone)
    print(json.dumps(report)) if arguments.json else print_difficulty(report)
