"""A link from disk is looked over, by compiled code and at its end by NumPy, before anything follows it."""

import numpy as np
import pytest

from oncedb.columns.tables import Link
from oncedb.columns.vectors import Packed, padded
from oncedb.execution import NoTables, Resources, Run, linking

ROWS = 3 * 1024 + 50
PLACES = [0, 1, 7, 8, 1023, 1024, 2500, 3071, 3072, 3073, ROWS - 1]


def is_accepted(numbers, limit, *, nullable=False, ascending=False):
    bits = (numbers[:, None] >> np.arange(limit.bit_length())) & 1
    data = padded(np.packbits(bits.astype(np.uint8), bitorder="little"))
    link = Link(Packed(data, ROWS, limit, nullable, ascending), 0, 0)
    return linking.check_link(Run(NoTables(), Resources(2, 1 << 30, None, None)), link)


@pytest.mark.parametrize("limit", [6, 1000, 2**24 + 9, 2**25 + 9, 2**31 - 3])
def test_one_bad_number_is_found_wherever_it_is(monkeypatch, limit):
    monkeypatch.setattr(linking, "_COMPILED_SURVEY_ROWS", 0)
    good = np.linspace(1, limit - 1, ROWS).astype(np.int64)
    assert is_accepted(good, limit, ascending=True) and is_accepted(good[::-1], limit)
    assert not is_accepted(good, limit, ascending=True, nullable=True)
    for place in PLACES:
        bad = good.copy()
        bad[place] = limit
        assert not is_accepted(bad, limit) and is_accepted(bad, limit, nullable=True)
        bad[place] = limit + 1
        assert not is_accepted(bad, limit, nullable=True)
        bad[place] = good[place - 1] - 1
        assert is_accepted(bad, limit) and not is_accepted(bad, limit, ascending=True)
