import json
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

import nextmove
from nextmove import NextmoveError
from nextmove.model.card import CARD
from nextmove.model.folder import (
    LEARNED,
    STACK,
    Manifest,
    Temperatures,
    copy_files,
    read_manifest,
    seal,
    staged,
    task_key,
    write_manifest,
)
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


def test_an_old_folder_knows_its_tasks_by_the_names_that_they_had():
    now_and_then = {"retail/7": "7", "Hi.\nA parcel is late.\nOrder 12.": "Hi.\nA parcel is late.", "same": "same"}
    old = Manifest("", trained_tasks=dict.fromkeys(map(task_key, now_and_then.values()), 0))
    now_and_then |= {new: new for new in ("retail/8", "Hi.\nOrder 12.")}
    assert old.task_keys(now_and_then) == {now: task_key(then) for now, then in now_and_then.items()}
    assert replace(old, files={STACK: ""}).task_keys(["retail/7"]) == {"retail/7": task_key("retail/7")}


def test_the_folder_names_no_path_of_the_machine(folder, tmp_path_factory):
    root = str(tmp_path_factory.getbasetemp()).encode()
    assert [name for name, content in contents(folder).items() if root in content] == []


def test_damage_to_any_file_is_named(own_folder):
    for name, content in contents(own_folder).items():
        if name == Path(CARD):  # the user's to edit
            continue
        (own_folder / name).write_bytes(content[: len(content) // 2])
        with pytest.raises(NextmoveError, match=rf"{name}: .*damaged.*train the model again"):
            nextmove.load(own_folder, device="cpu")
        (own_folder / name).write_bytes(content)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored.update(version=4, unknown=1), "version 4 is newer than 3. Upgrade"),
        (lambda stored: stored.update(version=0), "no format version 0"),
        (lambda stored: stored.update(version=2), "edited"),
        (lambda stored: stored["temperatures"].update(choice=0.5), "edited"),
        (lambda stored: stored["temperatures"].clear(), "damaged"),
        (lambda stored: stored.pop("files"), "damaged"),
        (lambda stored: stored["files"].pop("head.safetensors"), "damaged"),
        (lambda stored: stored["tools"].pop(), "damaged"),
        (lambda stored: stored["tools"].reverse(), "damaged"),
    ],
)
def test_a_newer_or_altered_manifest_is_refused(own_folder, change, message):
    write_manifest(own_folder, read_manifest(own_folder))
    edit_manifest(own_folder, change)
    with pytest.raises(NextmoveError, match=message):
        nextmove.load(own_folder, device="cpu")


def test_a_folder_that_is_no_model(tmp_path):
    with pytest.raises(NextmoveError, match="not a model folder"):
        nextmove.load(tmp_path / "absent", device="cpu")


def test_every_key_of_the_manifest_is_sealed(own_folder):
    write_manifest(own_folder, read_manifest(own_folder))
    stored = json.loads((own_folder / "model.json").read_text())
    assert (stored["version"], stored["generation"], stored["kind"]) == (
        3,
        read_manifest(own_folder).generation,
        "trained",
    )
    for key in stored.keys() - {"format", "version"}:
        (own_folder / "model.json").write_text(json.dumps(stored | {key: [stored[key]]}))
        with pytest.raises(NextmoveError, match="edited"):
            read_manifest(own_folder)
    (own_folder / "model.json").write_text(
        json.dumps(stored, sort_keys=True, indent=4), encoding="utf-8-sig", newline="\r\n"
    )
    assert read_manifest(own_folder).trained


@pytest.mark.parametrize(
    ("change", "message"),
    [({"generation": 99}, "no generation 99. Upgrade"), ({"files": {"../model/head.safetensors": ""}}, "outside")],
)
def test_a_sealed_manifest_that_cannot_be_followed_is_refused(own_folder, change, message):
    write_manifest(own_folder, replace(read_manifest(own_folder), **change))
    with pytest.raises(NextmoveError, match=message):
        nextmove.load(own_folder, device="cpu")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    with tarfile.open(Path(__file__).parents[1] / "released/760073d.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("released"), filter="data")
    return folder / "trained"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"general": False}, "`general` was edited"),
        ({"general": "yes"}, "`general` was edited"),
        ({"generation": 2}, "`generation` was edited"),
        ({"trained_tasks": 5}, "`trained_tasks` was edited"),
        ({"temperatures": {"choice": 0, "done": 1}}, "positive"),
        ({"temperatures": {"choice": "1", "done": 1}}, "damaged"),
        ({"calibration": {"new": {"choice": 9, "done": 9}}}, "`temperatures` was edited"),
    ],
)
def test_an_edit_of_version_2_is_named_where_it_shows(released, tmp_path, change, message):
    edit_manifest(folder := shutil.copytree(released, tmp_path / "model"), lambda stored: stored.update(change))
    with pytest.raises(NextmoveError, match=message):
        nextmove.load(folder, device="cpu")


def test_an_old_folder_that_is_written_again_is_sealed_and_keeps_its_name(released, tmp_path):
    old = read_manifest(folder := shutil.copytree(released, tmp_path / "model"))
    write_manifest(folder, old)
    assert read_manifest(folder) == old and nextmove.load(folder, device="cpu").name == old.name
    edit_manifest(folder, lambda stored: stored["temperatures"].update(choice=0.5))
    with pytest.raises(NextmoveError, match="edited"):
        read_manifest(folder)


def replace_with(source, target):
    with staged(target) as draft:
        copy_files(source, manifest := read_manifest(source), draft)
        seal(draft, manifest)


def test_a_new_model_leaves_nothing_of_the_old_one_and_all_of_the_users(folder, own_folder):
    (own_folder / "later.bin").write_text("a file of some later version")
    seal(own_folder, read_manifest(own_folder))
    (own_folder / ".git").mkdir()
    for name in (LEARNED, "notes.txt", ".git/HEAD", CARD):
        (own_folder / name).write_text("there")
    replace_with(folder, own_folder)
    now, model = contents(own_folder), {*map(Path, [*read_manifest(folder).files, "model.json"])}
    assert {name.as_posix(): now[name] for name in now.keys() - model} == dict.fromkeys(
        ["notes.txt", ".git/HEAD", CARD], b"there"
    )
    assert [each.name for each in own_folder.parent.iterdir()] == ["model"]


def test_a_killed_runs_draft_is_removed_and_a_live_ones_is_not(folder, tmp_path):
    program = "import sys, pathlib; from nextmove.model.folder import staged\n"
    program += "with staged(pathlib.Path(sys.argv[1])) as draft: print(draft, flush=True); input()"
    (users := tmp_path / ".cache.0123abcd").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program, tmp_path / "model"], **pipes) as run:
        draft = Path(run.stdout.readline().strip())
        replace_with(folder, tmp_path / "model")
        assert draft.is_dir()
        run.kill()
    replace_with(folder, tmp_path / "other")
    assert {*tmp_path.iterdir()} == {users, tmp_path / "model", tmp_path / "other"}


def test_a_model_that_a_killed_run_had_moved_aside_comes_back(own_folder):
    before = contents(own_folder)
    own_folder.rename(own_folder.with_name(".model.0123abcd.old"))
    with pytest.raises(KeyboardInterrupt), staged(own_folder):
        raise KeyboardInterrupt
    assert contents(own_folder) == before and [*own_folder.parent.iterdir()] == [own_folder]


def test_the_card_follows_the_model_until_the_user_takes_it_over(own_folder):
    from huggingface_hub import ModelCard

    changed = replace(read_manifest(own_folder), encoder="owner/encoder", temperatures=Temperatures(2, 2))
    write_manifest(own_folder, changed)
    card = ModelCard.load(own_folder / CARD)
    assert (card.data.library_name, card.data.base_model) == ("nextmove", "owner/encoder")
    assert changed.name in card.text and f"{changed.held_out['choice']['accuracy']:.3f}" in card.text
    (own_folder / CARD).write_text("Mine")
    write_manifest(own_folder, changed)
    assert (own_folder / CARD).read_text() == "Mine"


def test_a_model_loads_from_the_hub_by_its_id(folder, model, states, tmp_path, monkeypatch):
    """From the Hub's own cache, whose files are links, with no connection."""
    from huggingface_hub import constants

    repository, commit = tmp_path / "models--owner--agent", "a" * 40
    for place, (name, content) in enumerate((contents(folder) | {Path(".gitattributes"): b""}).items()):
        blob, link = repository / "blobs" / str(place), repository / "snapshots" / commit / name
        for path in (blob, link, repository / "refs/main"):
            path.parent.mkdir(parents=True, exist_ok=True)
        blob.write_bytes(content)
        link.symlink_to(blob)
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for name in ("owner/agent", Path(f"owner/agent@{commit}")):
        assert nextmove.load(name, device="cpu").ask(states[3], QUESTIONS) == model.ask(states[3], QUESTIONS)
    with pytest.raises(NextmoveError, match="owner/other: not a model folder, and no nextmove model"):
        nextmove.load("owner/other")
    with pytest.raises(NextmoveError, match="as it has no model"):
        nextmove.load("./owner/agent")
