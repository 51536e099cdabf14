import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from evaluators.support.caching import SizedCache


def test_the_limit_is_on_sizes_and_the_value_used_longest_ago_goes_first():
    cache = SizedCache(10, len)
    for key in "abacd":
        cache.get_or_make(key, lambda key=key: key * 3)
    assert [cache.get(key) for key in "abcd"] == ["aaa", None, "ccc", "ddd"]
    cache.get_or_make("large", lambda: "x" * 11)
    assert [key for key in ("a", "c", "d", "large") if cache.get(key)] == ["large"]


def test_a_value_is_made_once_however_many_ask_and_an_error_is_not_remembered():
    cache, made = SizedCache(10), []

    def make():
        made.append(1)
        time.sleep(0.1)
        return "value"

    with pytest.raises(ZeroDivisionError):
        cache.get_or_make("key", lambda: 1 / 0)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: cache.get_or_make("key", make), range(8))) == {"value"} and made == [1]
