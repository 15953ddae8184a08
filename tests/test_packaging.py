import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())


def names(requirements):
    return {re.match(r"[\w.-]+", each)[0] for each in requirements}


@pytest.mark.slow
def test_serving_imports_only_what_its_image_installs():
    everything, serving = names(PROJECT["project"]["dependencies"]), names(PROJECT["dependency-groups"]["serving"])
    assert serving < everything and "torch" not in serving
    absent = [name.replace("scikit-learn", "sklearn") for name in everything - serving]
    script = f"""
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys({absent}))
import nextmove.cli, nextmove.serve
for module in pkgutil.walk_packages(nextmove.serve.__path__, "nextmove.serve."):
    importlib.import_module(module.name)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
