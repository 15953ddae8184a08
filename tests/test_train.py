import json
import os
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import nextmove
from nextmove import NextmoveError
from nextmove.calibration.promise import Wishes
from nextmove.data.synthetic import write_synthetic_log
from nextmove.model.folder import ENCODER, HEAD, checksum, read_manifest
from nextmove.model.handmade.head import Outputs
from nextmove.train import train
from nextmove.training.examples import FOLDS
from nextmove.training.handmade.ensemble import loss
from nextmove.training.handmade.rows import Batch
from tests.conftest import QUESTIONS, contents


def test_the_folder_records_its_data_seed_and_figures(folder, log):
    stored = json.loads((folder / "model.json").read_text())
    successful = sum(json.loads(line)["reward"] for line in log.read_text().splitlines())
    assert (stored["format"], stored["version"], stored["seed"]) == ("nextmove-model", 3, 0)
    assert stored["data"]["files"] == [{"name": log.name, "sha256": checksum(log)}]
    assert (stored["data"]["episodes"], stored["data"]["successful"]) == (80, successful)
    assert stored["held_out"]["decisions"] == stored["data"]["decisions"]
    assert stored["held_out"]["choice"]["accuracy"] > stored["held_out"]["counts_accuracy"]
    assert {file.suffix for file in contents(folder)} == {".json", ".safetensors", ".xml", ".bin", ".md"}


def test_a_member_learns_nothing_from_its_own_fold():
    logits = Outputs(torch.randn(FOLDS, FOLDS, 3, requires_grad=True), torch.randn(FOLDS, FOLDS, requires_grad=True))
    labels = {"action": torch.zeros(FOLDS, dtype=torch.long), "done": torch.ones(FOLDS), "logged": torch.ones(FOLDS)}
    loss(logits, Batch(*[None] * 10, **labels, fold=torch.arange(FOLDS), reply=None)).backward()
    for gradient in (logits.choice.grad[..., 0], logits.done.grad):
        assert torch.equal(gradient == 0, torch.eye(FOLDS, dtype=torch.bool))


@pytest.mark.slow
def test_a_seed_gives_the_same_head_whatever_failed_episodes_did(own_folder, folder, log, settings, tmp_path):
    successful = tmp_path / "successful.jsonl"
    successful.write_text("".join(line for line in log.open() if json.loads(line)["reward"]))
    (own_folder / "notes.txt").write_text("mine")
    train([successful], own_folder, settings)
    again, first = load_file(own_folder / HEAD), load_file(folder / HEAD)
    for name in first:
        np.testing.assert_allclose(again[name], first[name], atol=1e-4)
    assert read_manifest(own_folder).data["files"][0]["name"] == "successful.jsonl"
    assert (own_folder / "notes.txt").read_text() == "mine"


@pytest.mark.slow
def test_it_warns_when_counting_does_as_well(tmp_path, settings, caplog):
    def episode(number):
        return {"messages": [{"role": "user", "content": f"Hello {number}"}, {"role": "assistant", "content": "Hi"}]}

    (tmp_path / "log.json").write_text(json.dumps([episode(number) for number in range(5)]))
    train([tmp_path / "log.json"], tmp_path / "model", settings)
    assert "does not beat counting" in caplog.text


@pytest.fixture(scope="module")
def tuned_folder(log, settings, tmp_path_factory):
    train([log], out := tmp_path_factory.mktemp("tuned") / "model", replace(settings, tune_encoder=True))
    return out


@pytest.mark.slow
def test_tuning_changes_the_top_layer_and_calibrates_on_tasks_that_it_did_not_see(folder, tuned_folder):
    manifest = read_manifest(tuned_folder)
    tuned, frozen = (load_file(each / ENCODER / "model.safetensors") for each in (tuned_folder, folder))
    changed = {name for name in frozen if not np.array_equal(tuned[name], frozen[name])}
    assert changed and all(name.startswith("encoder.layer.1.") for name in changed)
    assert manifest.held_out["tasks"] == pytest.approx(0.4 * manifest.data["tasks"], abs=1)


@pytest.mark.slow
def test_two_cpu_processes_give_the_model_of_one(log, tiny_encoder, tuned_folder, tmp_path, decisions, states):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Accelerate starts several processes without MPI only under --multi_gpu; --device cpu then keeps them on the CPU.
    launch = f"accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_port {port} -m nextmove train"
    arguments = [log, "--out", tmp_path / "model", "--encoder", tiny_encoder, "--device", "cpu", "--tune-encoder"]
    command = [sys.executable, "-m", *launch.split(), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert result.returncode == 0, result.stderr
    assert "Training in 2 processes" in result.stderr
    assert result.stdout.count("Saved to") == 1
    model = nextmove.load(tmp_path / "model", device="cpu")
    choices = [model.ask(state, QUESTIONS)["next"]["choice"] for state in states]
    assert np.mean([choice == decision.action for choice, (_, decision) in zip(choices, decisions, strict=True)]) > 0.75
    alone = nextmove.load(tuned_folder, device="cpu")
    assert np.mean(np.equal(choices, [alone.ask(state, QUESTIONS)["next"]["choice"] for state in states])) >= 0.9


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failed_run_leaves_the_folder_whole(own_folder, log, settings, monkeypatch, failure):
    def fail(*_):
        raise failure

    before = contents(own_folder.parent)
    monkeypatch.setattr("nextmove.train.train_scorer", fail)
    with pytest.raises(failure):
        train([log], own_folder, settings)
    assert contents(own_folder.parent) == before


def test_missing_hints_are_named_and_guessed_before_any_training(log, settings, tmp_path, monkeypatch, caplog):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("nextmove.train.prepare_encoder", stop)
    (bare := tmp_path / "log.jsonl").write_text(log.read_text().replace("readOnlyHint", "other"))
    with pytest.raises(KeyboardInterrupt):
        train([bare], tmp_path / "model", replace(settings, wishes=Wishes(risk=0.1)))
    guessed = json.loads((file := tmp_path / "model.tools.json").read_text())
    hints = {tool["name"]: tool["annotations"]["readOnlyHint"] for tool in guessed["tools"]}
    assert (guessed["confirmed"], hints["list_loans"], hints["renew_loan"]) == (False, True, False)
    assert "readOnlyHint" in caplog.text and f"--tools {file}" in caplog.text


def test_it_does_not_overwrite_what_is_not_a_model(log, settings, tmp_path):
    (tmp_path / "model.json").write_text('{"mine": true}')
    with pytest.raises(NextmoveError, match="is not a model folder"):
        train([log], tmp_path, settings)
    assert (tmp_path / "model.json").read_text() == '{"mine": true}'


def test_too_few_tasks(settings, tmp_path):
    write_synthetic_log(tmp_path / "few.jsonl", tasks=4, seed=0)
    with pytest.raises(NextmoveError, match=r"few\.jsonl: too few tasks.*at least 5"):
        train([tmp_path / "few.jsonl"], tmp_path / "model", settings)


def test_an_encoder_that_cannot_be_loaded(log, settings, tmp_path):
    with pytest.raises(NextmoveError, match=r"Cannot load the encoder .*absent.*--encoder"):
        train([log], tmp_path / "model", replace(settings, encoder=str(tmp_path / "absent")))
    assert list(tmp_path.iterdir()) == []
