"""What `760073d` stored and answered. It wrote the archive, and `observe.py` run on it gave `observed.json`.

The models have a tiny random encoder. `base` has that release's base head, `trained` went on from it and has learned
questions and thresholds, and `headless` has learned questions alone. `nli` is a tiny random entailment model.
"""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
EXACT, LAST_DECIMAL = 1e-5, 1.01e-4  # a gate result is not rounded, and an answer is, to four decimals


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for name in ("model-1.tar.xz", "760073d.tar.xz"):
        with tarfile.open(HERE / name) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def then(unpacked):
    return json.loads((unpacked / "observed.json").read_text())


@pytest.fixture(scope="module")
def now(unpacked):
    environment = os.environ | {"NEXTMOVE_NLI": str(unpacked / "nli")}
    done = subprocess.run([sys.executable, HERE / "observe.py", unpacked], env=environment, capture_output=True)
    assert done.returncode == 0 and b"cannot be had" not in done.stderr, done.stderr.decode()
    return json.loads(done.stdout)


def assert_kept(now, then, tolerance, where=""):
    """An object may gain keys."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), where
        for key in then:
            assert_kept(now[key], then[key], tolerance, f"{where}/{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for place, pair in enumerate(zip(now, then, strict=True)):
            assert_kept(*pair, tolerance, f"{where}/{place}")
    else:
        assert now == (pytest.approx(then, abs=tolerance) if isinstance(then, float) else then), where


def test_every_public_name_takes_the_arguments_that_it_took(now, then):
    assert then["names"].keys() <= now["names"].keys()
    for name, old in then["names"].items():
        new = now["names"][name]
        in_order = [each for each in old if each[1] != "KEYWORD_ONLY"]
        assert [each[:2] for each in new[: len(in_order)]] == [each[:2] for each in in_order], name
        assert {each[0] for each in old} <= {each[0] for each in new}, name
        assert {each[0] for each in new if each[2]} <= {each[0] for each in old if each[2]}, f"{name} requires more"


@pytest.mark.parametrize("part", ["flags", "keys"])
def test_every_command_keeps_its_flags_and_its_json_keys(now, then, part):
    gone = {command: {*old} - {*now[part].get(command, ())} for command, old in then[part].items()}
    assert {command: names for command, names in gone.items() if names} == {}


@pytest.mark.parametrize(
    ("part", "tolerance"), [("answers", LAST_DECIMAL), ("gate", EXACT), ("server", LAST_DECIMAL), ("decision log", 0)]
)
def test_what_was_stored_answers_as_it_did(now, then, part, tolerance):
    assert_kept(now[part], then[part], tolerance)
