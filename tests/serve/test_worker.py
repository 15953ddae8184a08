import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nextmove.model.cache import Cache
from nextmove.serve.refusals import CallerLeft
from nextmove.serve.worker import Worker, caller_left
from tests.conftest import wait_until


class Held:
    """A worker whose runtime doubles each text, and is held inside a first batch while others queue."""

    def __init__(self, budget):
        self.batches, self.release = [], threading.Event()
        self.worker, self.pool = Worker(budget), ThreadPoolExecutor(8)
        self.encode = self.worker.shared(self.runtime)
        self.pool.submit(self.encode, ["."])
        wait_until(lambda: self.batches)

    def runtime(self, texts):
        self.batches.append("".join(texts))
        self.release.wait()
        if "!" in texts:
            raise MemoryError
        return [text * 2 for text in texts]

    def queue(self, texts, left=None, encode=None):
        waiting = len(self.worker._jobs)
        future = self.pool.submit(lambda: caller_left.set(left) and (encode or self.encode)(texts))
        wait_until(lambda: len(self.worker._jobs) > waiting)
        return future


def test_waiting_requests_share_batches_in_turn_up_to_the_budget():
    held = Held(budget=4)
    huge, small, other = held.queue([*"abcdefgh"]), held.queue(["x"]), held.queue(["yy"])
    held.release.set()
    assert (huge.result(), small.result(), other.result()) == ([each * 2 for each in "abcdefgh"], ["xx"], ["yyyy"])
    assert held.batches == [".", "axyy", "bcde", "fgh"]


def test_work_for_a_caller_that_left_is_dropped():
    held, left = Held(budget=4), threading.Event()
    gone, stayed = held.queue([*"abc"], left), held.queue(["x"])
    left.set()
    held.release.set()
    assert isinstance(gone.exception(), CallerLeft) and stayed.result() == ["xx"]
    assert held.batches == [".", "x"]


def test_two_models_never_share_a_batch():
    held = Held(budget=4)
    new = held.worker.shared(lambda texts: [text.upper() for text in texts])
    first, second = held.queue([*"ab"]), held.queue([*"cd"], encode=new)
    held.release.set()
    assert (first.result(), second.result()) == (["aa", "bb"], ["C", "D"])


def test_the_worker_outlives_a_failed_batch():
    held = Held(budget=1)
    failed, later = held.queue([*"!ab"]), held.queue(["x"])
    held.release.set()
    assert isinstance(failed.exception(), MemoryError) and later.result() == ["xx"]


@pytest.mark.parametrize("first_fails", [False, True])
def test_threads_wait_for_a_key_in_progress_and_take_over_after_a_failure(first_fails):
    calls, release = [], threading.Event()

    def compute(keys):
        calls.append(keys)
        if len(calls) == 1 and release.wait() and first_fails:
            raise CallerLeft
        return [key.upper() for key in keys]

    cache = Cache(compute, lambda *_: 1, budget=10)
    with ThreadPoolExecutor(2) as pool:
        pool.submit(cache.get, ["a"])
        wait_until(lambda: calls)
        second = pool.submit(cache.get, ["a", "b"])
        wait_until(lambda: len(calls) == 2)
        release.set()
    assert second.result() == ["A", "B"]
    assert calls == [["a"], ["b"], *[["a"]] * first_fails]


def test_a_small_look_up_does_not_wait_for_a_huge_one_with_the_same_key():
    started, release = threading.Event(), threading.Event()

    def compute(keys):
        if len(keys) > 1:
            started.set()
            release.wait(60)
        return keys

    cache = Cache(compute, lambda *_: 1, budget=1000)
    with ThreadPoolExecutor(1) as pool:
        huge = pool.submit(cache.get, range(100))
        started.wait()
        assert cache.get([7]) == [7] and cache.size == 1
        release.set()
    assert huge.result() == [*range(100)] and cache.size == 100
