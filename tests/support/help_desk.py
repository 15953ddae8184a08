"""The synthetic log's help desk, as an agent behind the proxy has it."""

import json
import shutil
from dataclasses import replace

from nextmove.data.synthetic import TOOLS
from nextmove.model.folder import read_manifest, write_manifest
from tests.support.upstream import calls, says

POLICY = "You run a library's help desk. Identify the member, and look things up before you change them."
QUESTION, ANSWER = "When is Emma due? My card number is 48213.", "Emma is due on 9 May."
RESULTS = {"find_member": '{"member":"m417","standing":"good"}', "list_loans": '[{"due":"9 May","title":"Emma"}]'}
FUNCTIONS = [{"name": each.name, "description": each.description, "parameters": each.parameters} for each in TOOLS]


def llm(history):
    """It makes the first lookup, and can answer only once somebody else has made the second."""
    results = [message["content"] for message in history if message["role"] == "tool"]
    if not results:
        return calls("find_member", card="48213")
    return says(ANSWER if len(results) == 2 and "9 May" in results[1] else "Nobody looked the loans up.")


def gated_copy(folder, path, **promises):
    """With thresholds that are set, as choosing them is slow and is tested elsewhere."""
    shutil.copytree(folder, path)
    gate = {"risk": 0.5, "thresholds": {"read": 0.3, "write": 0.3}} | promises
    write_manifest(path, replace(read_manifest(path), gate=gate))
    return path


def tools_file(folder, *reads):
    listed = [function | {"annotations": {"readOnlyHint": function["name"] in reads}} for function in FUNCTIONS]
    (path := folder / "tools.json").write_text(json.dumps(listed))
    return path
