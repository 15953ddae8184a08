import json
import tarfile
from pathlib import Path

import pytest

import nextmove
from nextmove import NextmoveError
from tests.conftest import QUESTIONS, contents


def edit_manifest(folder, change):
    stored = json.loads((folder / "model.json").read_text())
    change(stored)
    (folder / "model.json").write_text(json.dumps(stored))


def test_a_copy_gives_the_same_answers(own_folder, model, states):
    copy = nextmove.load(str(own_folder), device="cpu")
    assert (copy.name, copy.ask(states[3], QUESTIONS)) == (model.name, model.ask(states[3], QUESTIONS))


def test_a_folder_of_version_1_answers_as_it_did(tmp_path):
    """The answers were recorded in float32, and bfloat16 moves them a little."""
    with tarfile.open(Path(__file__).parents[1] / "released/model-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    old, recorded = nextmove.load(tmp_path / "model-1"), json.loads((tmp_path / "model-1/answers.json").read_text())
    assert old.name == recorded["name"]
    for case in recorded["cases"]:
        now, then = old.ask(case["state"], recorded["questions"]), case["answers"]
        assert now["next"]["probabilities"] == pytest.approx(then["next"]["probabilities"], abs=0.03)
        assert now["done"] == pytest.approx(then["done"], abs=0.03)


def test_the_folder_names_no_path_of_the_machine(folder, tmp_path_factory):
    root = str(tmp_path_factory.getbasetemp()).encode()
    assert [name for name, content in contents(folder).items() if root in content] == []


def test_damage_to_any_file_is_named(own_folder):
    for name, content in contents(own_folder).items():
        (own_folder / name).write_bytes(content[: len(content) // 2])
        with pytest.raises(NextmoveError, match=rf"{name}: .*damaged.*train the model again"):
            nextmove.load(own_folder, device="cpu")
        (own_folder / name).write_bytes(content)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored.update(version=3, unknown=1), "version 3 is newer than 2. Upgrade"),
        (lambda stored: stored.update(version=0), "no format version 0"),
        (lambda stored: stored["temperatures"].update(choice=0), "damaged .*positive"),
        (lambda stored: stored["temperatures"].clear(), "damaged"),
        (lambda stored: stored.pop("files"), "damaged"),
        (lambda stored: stored["files"].pop("head.safetensors"), "damaged"),
        (lambda stored: stored["tools"].pop(), "damaged"),
        (lambda stored: stored["tools"].reverse(), "damaged"),
    ],
)
def test_a_newer_or_altered_manifest_is_refused(own_folder, change, message):
    edit_manifest(own_folder, change)
    with pytest.raises(NextmoveError, match=message):
        nextmove.load(own_folder, device="cpu")


def test_a_folder_that_is_no_model(tmp_path):
    with pytest.raises(NextmoveError, match="not a model folder"):
        nextmove.load(tmp_path / "absent", device="cpu")
