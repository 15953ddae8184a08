import shutil
from dataclasses import replace

import pytest

from nextmove.data.logs import iter_episodes
from nextmove.data.synthetic import TOOLS, write_synthetic_log
from nextmove.data.writing import tool_entry
from nextmove.model.folder import read_manifest, write_manifest
from nextmove.serve.proxy.learning import roster, steward
from nextmove.serve.proxy.learning.coach import coach, evidence, replaying, workshop
from nextmove.serve.proxy.learning.ledger.database import as_json
from tests.serve.proxy.learning.rig import InlineJob, KeptInserter, Rig


def with_threshold(folder, place, read):
    shutil.copytree(folder, place)
    write_manifest(place, replace(read_manifest(place), gate={"thresholds": {"read": read}}))
    return place


@pytest.fixture(scope="session")
def eager(folder, tmp_path_factory):
    """A model that makes most of the library's reads."""
    return with_threshold(folder, tmp_path_factory.mktemp("models") / "eager", 0.5)


@pytest.fixture(scope="session")
def traffic(tmp_path_factory):
    """One successful episode of each of many tasks."""
    path = tmp_path_factory.mktemp("logs") / "traffic.jsonl"
    write_synthetic_log(path, tasks=120, seed=2)
    return [*{episode.task: episode for episode in iter_episodes([path]) if episode.successful}.values()]


@pytest.fixture(scope="session")
def tools_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("tools") / "tools.json"
    path.write_text(as_json([*map(tool_entry, TOOLS)]))
    return path


@pytest.fixture
def start(tmp_path, tools_file, monkeypatch):
    """Starts proxies on one folder, with no wire, no waiting and no child process."""
    for module, name in ((evidence, "QUIET_AFTER_REPLY"), (coach, "GATHER_SECONDS")):
        monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(workshop, "Job", InlineJob)
    monkeypatch.setattr(InlineJob, "logs", [])
    for module in (replaying, roster, steward):
        monkeypatch.setattr(module, "Inserter", KeptInserter)
    rigs = []

    def started(trains=None, **options):
        usual = {"folder": tmp_path / "state", "tools": [tools_file], "min_tasks": 24, "trainer": ("copy", trains)}
        rigs.append(Rig(**usual | options))
        return rigs[-1]

    yield started
    for rig in rigs:
        rig.learner.close()
