import json
import os
import subprocess
import sys

import pytest

from tests.conftest import run_command

BAR = "from nextmove.console import progress; list(progress(range(3), 'Counting', 3, 'item'))"


@pytest.mark.parametrize(
    ("terminal", "variables", "shown"), [(True, {}, True), (True, {"TQDM_DISABLE": "1"}, False), (False, {}, False)]
)
def test_a_bar_is_for_a_terminal_that_wants_one(terminal, variables, shown):
    ours, theirs = os.openpty() if terminal else os.pipe()
    environment = {name: value for name, value in os.environ.items() if name != "TQDM_DISABLE"}
    environment |= {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"} | variables
    subprocess.run([sys.executable, "-c", BAR], stderr=theirs, env=environment, check=True)
    os.write(theirs, b"\n")
    assert (b"Counting" in os.read(ours, 4096)) == shown
    os.close(ours)
    os.close(theirs)


def test_output_survives_a_cp1252_console(tmp_path, monkeypatch):
    messages = [{"role": "user", "content": "τ 안녕"}, {"role": "assistant", "content": "Hello."}]
    (tmp_path / "log.jsonl").write_text(json.dumps({"id": "a", "messages": messages}))
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    shown = run_command("inspect", tmp_path / "log.jsonl", "--show", "a")
    assert shown.returncode == 0 and "\\u03c4 \\uc548" in shown.stdout, shown.stderr
