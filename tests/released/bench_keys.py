"""The keys of each benchmark's `--json` at `760073d`, for the tests that run a benchmark anyway."""

import json
from pathlib import Path

from tests.released.observe import key_paths


def lost_keys(benchmark, report):
    return {*json.loads(Path(__file__).with_name("bench-keys.json").read_text())[benchmark]} - key_paths(report)
