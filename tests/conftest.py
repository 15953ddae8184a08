import os
import shutil
import string
import subprocess
import sys
import time
from pathlib import Path

import pytest

import nextmove
from nextmove.conversation.events import REPLY
from nextmove.conversation.states import chat_state
from nextmove.data.logs import iter_episodes
from nextmove.data.synthetic import TOOLS, write_synthetic_log
from nextmove.model.encoder.centre import UNRELATED
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.encoder.runtimes import open_runtime
from nextmove.model.folder import ENCODER
from nextmove.model.questions import agent_questions
from nextmove.model.routing.intent import fit_intents
from nextmove.model.shipped import default_folder
from nextmove.model.words import stems
from nextmove.train import Settings, train
from tests.support.scripted import Desk, scripted_endpoint

OPTIONS = {REPLY: "Write to the user."} | {tool.name: tool.description for tool in TOOLS}
QUESTIONS = agent_questions(OPTIONS)


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that neither process is left to finish one alone."""
    items.sort(key=lambda item: item.path.stem not in ("test_real_logs", "test_commands", "test_train"))


def lacking(reason):
    """Skip the test, but fail it in CI, which must not pass on less than everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def run_command(*arguments):
    return subprocess.run([sys.executable, "-m", "nextmove", *map(str, arguments)], capture_output=True, text=True)


def wait_until(condition):
    """The deadline is far off: it only keeps a broken test from hanging."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the compiled default encoder out of the user's cache, but let downloads stay in it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(cache / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("NEXTMOVE_NLI", "off")  # the tests of the entailment model name their own
        yield


@pytest.fixture(scope="session", autouse=True)
def intents_fitted_once():
    """They take seconds, and depend on the encoder alone, which most trainings share."""
    fitted = {}

    def fit(embed):
        if (encoder := embed(UNRELATED).tobytes()) not in fitted:
            fitted[encoder] = fit_intents(embed)
        return fitted[encoder]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nextmove.training.encoders.fit_intents", fit)
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        lacking("the public data is not in ../shared")
    return folder


@pytest.fixture(scope="session")
def trajectories(shared_data):
    return shared_data / "trajectories"


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "train.jsonl"
    write_synthetic_log(path, tasks=40, seed=0)
    return path


@pytest.fixture(scope="session")
def new_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "new.jsonl"
    write_synthetic_log(path, tasks=20, seed=1)
    return path


@pytest.fixture(scope="session")
def decisions(new_log):
    """(events, decision) for each decision of the new log's successful episodes."""
    episodes = [episode for episode in iter_episodes([new_log]) if episode.successful]
    return [(each.events[: at.position], at) for each in episodes for at in each.decisions()]


@pytest.fixture(scope="session")
def states(decisions):
    return [chat_state(events) for events, _ in decisions]


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory, log):
    """A random two-layer BERT that knows the log's words and spells out the rest."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("encoder")
    characters = string.ascii_lowercase + string.digits + string.punctuation
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, *(f"##{each}" for each in characters)]
    tokens = dict.fromkeys([*tokens, *sorted(set(stems(log.read_text())))])
    BertTokenizer({token: number for number, token in enumerate(tokens)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    BertModel(BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def settings(tiny_encoder):
    return Settings(encoder=str(tiny_encoder), device="cpu")


@pytest.fixture(scope="session")
def folder(tmp_path_factory, log, settings):
    """A trained model. A test that changes it takes `own_folder`."""
    path = tmp_path_factory.mktemp("models") / "tiny"
    train([log], path, settings)
    return path


@pytest.fixture
def own_folder(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "model")


@pytest.fixture(scope="session")
def model(folder):
    return nextmove.load(folder, device="cpu")


@pytest.fixture(scope="session")
def real_embed(private_cache):
    encoder = default_folder() / ENCODER
    return Encoder(encoder, open_runtime(encoder, "cpu")).embed


@pytest.fixture
def endpoint():
    with scripted_endpoint() as running:
        yield running


@pytest.fixture
def desk():
    return Desk()
