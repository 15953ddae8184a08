import threading
from pathlib import Path

from nextmove.serve import run
from nextmove.serve.process import ServerSettings


def started(monkeypatch, folder, seconds):
    """What happens, in order, if preparing takes that long or until the server listens."""
    happened, listening, prepared = [], threading.Event(), threading.Event()

    def prepare():
        listening.wait(seconds)
        happened.append("prepared")
        prepared.set()

    def listen(*_):
        happened.append("listening")
        listening.set()

    monkeypatch.setattr(run, "prepare_entailment", prepare)
    monkeypatch.setattr(run, "default_folder", Path)
    monkeypatch.setattr(run.process, "run", listen)
    run.serve(ServerSettings(folder, "cpu", 1, None), "127.0.0.1", 0, 1, False)
    assert prepared.wait(60)
    return happened


def test_the_base_model_is_served_once_general_questions_are_prepared(monkeypatch):
    assert started(monkeypatch, None, seconds=0.2) == ["prepared", "listening"]


def test_a_trained_model_is_served_while_they_are_prepared(monkeypatch):
    assert started(monkeypatch, Path("model"), seconds=30) == ["listening", "prepared"]
