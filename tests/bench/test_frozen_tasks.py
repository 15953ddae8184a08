import json
import re
from collections import Counter
from hashlib import sha256
from itertools import product

import pytest

from nextmove import NextmoveError
from nextmove.bench.world import TRAINING_TASKS, splits
from nextmove.bench.world.candidates import matched_probes, rf5c_probes
from nextmove.bench.world.judge import judge
from nextmove.bench.world.playing import play
from nextmove.bench.world.splits import frozen_tasks, make_tasks, material
from nextmove.bench.world.stand_ins import IDEAL, StandIn
from nextmove.bench.world.tasks import CLASSES
from nextmove.bench.world.world import World

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def training():
    return make_tasks("training", TRAINING_TASKS)


def skeletons(wording):
    """Each branch of a template as its words, so that renamed slots or other punctuation make no new template."""
    parts = re.split(r"\[!?\w+\?([^\]]*)\]", re.sub(r"\{\w+\}", " SLOT ", wording))
    branches = product(*(part.split("|") for part in parts))
    return {tuple(re.findall(r"\w+", "".join(branch).lower())) for branch in branches}


def contents(tasks):
    """All that these tasks can show to an agent."""
    shown = [(task.request, [step.user_says for step in task.steps], task.tables) for task in tasks]
    return json.dumps(shown, ensure_ascii=False).lower()


def test_there_are_twenty_of_each_class_and_some_in_portuguese():
    tasks = frozen_tasks()
    assert Counter(task.task_class for task in tasks) == dict.fromkeys(CLASSES, 20)
    assert len({task.family for task in tasks}) >= 60
    assert sum(task.language == "pt" for task in tasks) >= 10


def test_at_least_a_fifth_are_from_families_that_training_never_sees():
    trained = {family.name for family in material("training").families}
    assert all(task.unseen == (task.family not in trained) for task in frozen_tasks())
    assert sum(task.unseen for task in frozen_tasks()) >= 20


def test_they_share_no_wording_template_with_training():
    source, test = material("training"), material("test")
    trained = {each for family in source.families for wording in family.en + family.pt for each in skeletons(wording)}
    wordings = {wording for family in test.families for wording in family.en + family.pt}
    assert {task.wording for task in frozen_tasks()} <= wordings
    assert not [wording for wording in wordings if skeletons(wording) & trained]
    for language, uses in test.phrases.items():
        assert all({*phrases}.isdisjoint(source.phrases[language][use]) for use, phrases in uses.items())


def test_they_share_no_entity_with_training(training):
    texts = {"training": contents(training), "test": contents(frozen_tasks())}
    for split, other in [("test", "training"), ("training", "test")]:
        names = [name.lower() for kind, each in material(split).entities.items() if kind != "serial" for name in each]
        present = [name for name in names if name in texts[other]]
        assert not [name for name in present if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", texts[other])]
    trained, tested = ({*re.findall(r"[a-z]{3}_\d{6}|\+\d+|[\w.]+@example", text)} for text in texts.values())
    assert tested and trained.isdisjoint(tested)


def test_each_can_be_solved():
    for world in map(World, frozen_tasks()):
        play(world, StandIn(IDEAL, world))
        assert judge(world.state).success, world.task.id


def test_a_changed_file_is_refused(tmp_path, monkeypatch):
    changed = tmp_path / "tasks.jsonl"
    changed.write_bytes(splits.FROZEN.read_bytes().replace(b"true", b"false", 1))
    monkeypatch.setattr(splits, "FROZEN", changed)
    with pytest.raises(NextmoveError, match="checksum"):
        frozen_tasks()


def test_the_single_decisions_are_frozen_too():
    """They are made from the families, so this also fails if the policy or the distances change."""
    probes = [(probe.messages, probe.situation.distances) for probe in rf5c_probes() + matched_probes()]
    assert sha256(json.dumps(probes, sort_keys=True).encode()).hexdigest()[:16] == "1d5256d3d2a20acf"
