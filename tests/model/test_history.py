import pytest

from nextmove.conversation.events import Event
from nextmove.model.handmade.event_facts import read_event
from nextmove.model.handmade.history import History
from nextmove.model.handmade.memory import Window
from nextmove.model.words import MAX_EVENTS_OF_A_KIND, readable, shape


def history(*events, ordered=True):
    return History(Window().advanced(events, lambda new: [*map(read_event, new)]), ordered)


@pytest.mark.parametrize(
    "result",
    [
        '{"owner": "Ann", "orders": ["#W111", "#W222"]}',
        '{"owner":"Ann","orders":["#W111","#W222"',
        "{'owner': 'Ann', 'orders': ['#W111', '#W222']}",
        "owner: Ann\r\norders:\r\n- '#W111'\r\n- '#W222'",
    ],
    ids=["json", "compact and cut off", "repr", "yaml"],
)
def test_a_result_has_the_same_fields_in_any_notation(result):
    assert read_event(Event("call", result, "find")).fields == {"owner": {"ann"}, "orders": {"w111", "w222"}}


def test_values_of_one_kind_share_a_shape():
    assert shape("w5838674") == shape("w4284542") != shape("ann_lee_6923")


def test_a_list_is_in_use_once_one_of_its_values_is_passed():
    listing = Event("call", '{"owner": "Ann", "orders": ["#W111", "#W222"]}', "find", "{}")
    assert history(Event("user", "Hi"), listing).called.lists_in_use == {}
    walking = history(Event("user", "Hi"), listing, Event("call", "ok", "open", '{"id":"#W111"}'))
    assert walking.called.lists_in_use["find", "orders"] - walking.called.used == {"w222"}


def test_identifiers_that_the_turn_has_yet_to_pass_are_counted():
    request, first = Event("user", "Cancel #W111, #W222 and #W333."), Event("call", "ok", "cancel", '{"id":"#W111"}')
    assert history(request, first).more == {"id": 2}
    assert history(request, first, first._replace(arguments='{"id":"#W222"}')).more == {"id": 1}


def test_a_thing_that_the_user_named_is_wanted_until_its_id_is_used():
    items = '[{"name": "Desk Lamp", "sku": "7001"}, {"name": "Kettle", "sku": "7002"}]'
    events = [Event("user", "Swap my lamp"), Event("call", items, "list", "{}")]
    assert history(*events).wanted == {"sku": 1}
    assert history(*events, Event("call", "ok", "show", '{"sku":"7001"}')).wanted == {"sku": 0}


def test_the_routers_form_is_in_order_only_with_one_request():
    request, call = Event("user", "Hi"), Event("call", "ok", "find", "{}")
    assert history(request, call, ordered=False).ordered
    assert not history(request, request, call, ordered=False).ordered


def test_a_long_episode_keeps_its_request_and_its_latest_calls():
    calls = [Event("call", str(number), "find") for number in range(500)]
    kept = readable([Event("user", "Hi"), *calls])
    assert kept == [Event("user", "Hi"), calls[0], *calls[1 - MAX_EVENTS_OF_A_KIND :]]
