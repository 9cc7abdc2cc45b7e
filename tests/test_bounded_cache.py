import itertools
import sys

import pytest

from oncedb.bounded_cache import BoundedCache


def keys(cache):
    return "".join(sorted(key for key, _ in cache.items()))


@pytest.mark.parametrize(("fifo", "kept"), [(False, "ac"), (True, "bc")])
def test_which_entry_goes(fifo, kept):
    cache = BoundedCache(2, 100, fifo=fifo)
    cache.put("a", 1)
    cache.put("b", 2)
    assert cache.get("a") == 1 and keys(cache) == "ab"
    cache.put("c", 3)
    assert keys(cache) == kept


def test_the_newest_stays_whatever_its_size():
    cache = BoundedCache(5, 10)
    for key, size, kept in [("a", 4, "a"), ("b", 4, "ab"), ("c", 4, "bc"), ("d", 99, "d"), ("e", 1, "e")]:
        cache.put(key, None, size)
        assert keys(cache) == kept


def test_ctrl_c_at_any_line_of_cachetools_leaves_a_working_cache():
    for stop in itertools.count():
        cache, lines = BoundedCache(2), itertools.count()

        def interrupt(frame, event, arg, stop=stop, lines=lines):
            if event == "line" and "cachetools" in frame.f_code.co_filename and next(lines) == stop:
                raise KeyboardInterrupt
            return interrupt

        before = sys.gettrace()
        sys.settrace(interrupt)
        try:
            for key in "abc":
                cache.put(key, key)
        except KeyboardInterrupt:
            pass
        else:
            break
        finally:
            sys.settrace(before)
        for key in "wxyz":
            cache.put(key, key)
        assert keys(cache) == "yz"
    assert stop > 10
