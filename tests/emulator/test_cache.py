"""What is kept of a build is used again only where nothing that it depends on has changed."""

import os

import pytest
from emulating import run_cuda

from gputool.devices.emulated import builds
from gputool.emulator import cache as caching
from gputool.emulator.cache import BUILT, Cache


def never():
    raise AssertionError("it was made again")


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "cache").mkdir()
    return Cache(tmp_path / "cache")


def test_a_text_is_made_once_and_again_if_it_is_damaged(cache):
    assert cache.remembered("key", lambda: "größe\r\n") == cache.remembered("key", never)
    (cache.folder / BUILT / "key").write_text("other")
    assert cache.remembered("key", lambda: "again") == "again"


@pytest.mark.parametrize("limit", [{"MOST_BUILT": 4}, {"MOST_BUILT_BYTES": 450}])
def test_those_used_longest_ago_go_first(cache, monkeypatch, limit):
    monkeypatch.setattr(caching, *next(iter(limit.items())))
    for age, key in enumerate("abcd"):
        cache.remembered(key, lambda: "x" * 100)
        os.utime(cache.folder / BUILT / key, (age, age))
    cache.remembered("a", never)
    cache.remembered("e", lambda: "x" * 100)
    assert {file.stem for file in (cache.folder / BUILT).iterdir()} == set("acde")


def test_an_edit_to_a_header_or_a_flag_is_seen(tmp_path):
    header = tmp_path / "value.h"

    def result(*flags):
        # As in a new process.
        builds._source.cache_clear()
        return run_cuda("y[t] = VALUE;", "#include <value.h>", flags=(f"-I{tmp_path}", *flags))[0][
            0
        ]

    header.write_text("#define VALUE (1 + MORE)")
    assert (result("-DMORE=0"), result("-DMORE=4")) == (1, 5)
    before = header.stat()
    header.write_text("#define VALUE (2 + MORE)")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert result("-DMORE=0") == 2


def test_a_flag_that_changes_only_the_arithmetic_is_seen():
    body = "y[t] = x[1] * 1e-30f * 1e-10f;"
    assert run_cuda(body)[0][0] > 0 == run_cuda(body, flags=("-ftz=true",))[0][0]
