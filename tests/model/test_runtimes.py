import json
import platform
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from packaging.requirements import Requirement

import nextmove
from nextmove import NextmoveError
from nextmove.model.encoder import compiled, pretrained, runtimes
from nextmove.model.encoder.centre import UNRELATED, fit_centre, mean_cosine
from nextmove.model.encoder.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, Encoder
from nextmove.model.encoder.plain import PlainRuntime
from nextmove.model.encoder.runtimes import TorchRuntime, choose_device, open_runtime
from nextmove.model.entailment.cross_encoder import DEFAULT_NLI
from nextmove.model.folder import ENCODER
from nextmove.model.shipped import default_folder
from nextmove.serve.process import ServerSettings
from nextmove.serve.run import serve
from tests.conftest import QUESTIONS

TEXTS = [[2, 9, 30, 3], [2, *range(5, 45), 3]]
PYPROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())


def test_numpy_gives_the_vectors_that_torch_does(folder):
    pairs = zip(PlainRuntime(folder / ENCODER)(TEXTS), TorchRuntime(folder / ENCODER, "cpu")(TEXTS), strict=True)
    for ours, theirs in pairs:
        assert ours.dtype == np.float32
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.slow
def test_a_base_encoder_in_int8_keeps_its_vectors_and_no_other_is_quantised(folder, monkeypatch):
    base, quantised = default_folder() / ENCODER, []
    quantise, core = compiled.quantise, compiled.import_openvino().Core
    monkeypatch.setattr(compiled, "quantise", lambda *given: quantised.append(quantise(*given)))
    monkeypatch.setattr(core, "get_property", lambda *_: compiled.import_openvino().Type.f32)
    open_runtime(folder / ENCODER, "cpu")
    assert not quantised
    ours, exact = (Encoder(base, runtime) for runtime in (open_runtime(base, "cpu"), TorchRuntime(base, "cpu")))
    assert quantised and (ours.embed(UNRELATED) * exact.embed(UNRELATED)).sum(1).min() > 0.995


def test_numpy_refuses_an_encoder_of_another_design(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "roberta"}')
    with pytest.raises(NextmoveError, match="needs torch"):
        PlainRuntime(tmp_path)


def test_a_model_answers_with_neither_openvino_nor_torch(folder, model, states):
    program = "import sys, json; sys.modules.update(openvino=None, torch=None); import nextmove\n"
    program += "print(json.dumps(nextmove.load(sys.argv[1]).ask(*json.load(sys.stdin))))"
    asked = json.dumps([states[3], QUESTIONS]).encode()
    answers = json.loads(subprocess.check_output([sys.executable, "-c", program, folder], input=asked))
    expected = model.ask(states[3], QUESTIONS)["next"]["probabilities"]
    assert answers["next"]["probabilities"] == pytest.approx(expected, abs=0.03)  # bfloat16 moves them a little


@pytest.fixture
def uncompiled(tiny_encoder, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pretrained, "has_openvino", lambda: False)
        pretrained.load_pretrained(str(tiny_encoder)).save(tmp_path / ENCODER)
    return tmp_path / ENCODER


def test_a_folder_that_was_made_without_openvino_runs_where_that_is(uncompiled):
    assert compiled.has_openvino() and not (uncompiled / compiled.COMPILED).exists()
    assert isinstance(open_runtime(uncompiled, "cpu"), TorchRuntime)


def test_another_encoders_cosines_are_brought_to_minilms_scale(uncompiled):
    others = ["the kettle is hot", "send 40 euros", "who wrote walden?", "my train is late", "delete all drafts"]
    encoder = Encoder(uncompiled, PlainRuntime(uncompiled))
    assert mean_cosine(encoder.embed(others)) > 0.7 and abs(mean_cosine(encoder.centred.embed(others))) < 0.3


@pytest.mark.slow
def test_minilm_is_left_as_it_is(real_embed):
    assert fit_centre(vectors := real_embed(UNRELATED)) is None and mean_cosine(vectors) == pytest.approx(
        0.06, abs=0.01
    )


@pytest.mark.parametrize("name", [DEFAULT_ENCODER, MULTILINGUAL_ENCODER, DEFAULT_NLI])
def test_each_default_network_is_pinned_to_a_commit(name):
    assert len(pretrained.published(name)["revision"]) == 40


@pytest.mark.parametrize(
    ("system", "machine", "expected"),
    [
        ("linux", "x86_64", {"openvino", "torch"}),
        ("darwin", "arm64", {"openvino", "torch"}),
        ("win32", "AMD64", {"openvino", "torch"}),
        ("linux", "aarch64", {"torch"}),
        ("darwin", "x86_64", set()),
    ],
)
def test_a_machine_is_asked_only_for_the_wheels_that_it_has(system, machine, expected):
    there = {"sys_platform": system, "platform_machine": machine}
    listed = map(Requirement, PYPROJECT["project"]["dependencies"])
    assert {it.name for it in listed if not it.marker or it.marker.evaluate(there)} & {"openvino", "torch"} == expected


@pytest.fixture
def gpu(monkeypatch):
    """A driver that reports a card, whose every use fails."""

    def fail(*_, **__):
        raise RuntimeError("CUDA error: out of memory")

    monkeypatch.setattr(shutil, "which", lambda _: "nvidia-smi")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(runtimes, "TorchRuntime", lambda *_, **__: fail)
    runtimes._found_device.cache_clear()
    yield
    runtimes._found_device.cache_clear()


def test_auto_goes_on_with_the_cpu_when_the_card_cannot_be_used(gpu, caplog):
    assert [choose_device("auto"), choose_device("auto")] == ["cpu", "cpu"]
    assert caplog.text.count("CUDA failed (CUDA error: out of memory)") == 1


def test_a_card_that_fails_later_is_given_up_unless_it_was_asked_for(gpu, folder, model, states, caplog, monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1, 1))
    assert choose_device("auto") == "cuda"
    assert nextmove.load(folder).ask(states[3], QUESTIONS) == model.ask(states[3], QUESTIONS)
    assert caplog.text.count("CUDA failed") == 1
    with pytest.raises(RuntimeError, match="out of memory"):
        nextmove.load(folder, device="cuda")


def test_several_workers_are_refused_on_windows(folder, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    with pytest.raises(NextmoveError, match="--workers does not work on Windows"):
        serve(ServerSettings(folder, "cpu", 1, None), "127.0.0.1", 0, 2, False)
