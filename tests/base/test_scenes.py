from random import Random

import pytest

from nextmove.base.scenes.material import SIXTHS, material
from nextmove.base.scenes.plots import scenes
from nextmove.conversation.events import REPLY

PARTS = range(len(SIXTHS))


@pytest.mark.parametrize("part", PARTS)
def test_a_scene_has_no_empty_slot_and_its_labels_agree(part):
    for scene in scenes(material(part), 300, Random(0)):
        assert not any("{" in event.text for event in scene.events if event.kind != "call")
        assert {scene.action, *scene.wanted, *scene.ruled_out} <= {REPLY, *(tool.name for tool in scene.tools)}
        assert set(scene.ruled_out).isdisjoint({scene.action, *scene.wanted})


def test_the_parts_share_no_catalog_and_no_refusal():
    for items in (lambda own: [each.system for each in own.catalogs], lambda own: own.wordings["refuses"]):
        dealt = [item for part in PARTS for item in set(items(material(part)))]
        assert len(dealt) == len(set(dealt))
