"""The plans that a connection keeps."""

import oncedb
from oncedb.session import planner, stages


def test_large_plans_make_room_sooner_than_small_ones(monkeypatch):
    planned, plan = [], stages.Stages.plan
    monkeypatch.setattr(stages.Stages, "plan", lambda *given: planned.append(1) or plan(*given))
    monkeypatch.setattr(planner, "CACHED_PLAN_SIZE", 50)

    def plans_made_by_two_rounds(width, count):
        planned.clear()
        with oncedb.connect() as db:
            for first in [*range(count)] * 2:
                items = ", ".join(f"i + {first + n}" for n in range(width))
                rows = db.sql(f"SELECT {items} FROM range(1) r(i)").fetchall()
                assert rows == [tuple(range(first, first + width))]
        return len(planned)

    assert plans_made_by_two_rounds(width=1, count=3) == 3
    assert plans_made_by_two_rounds(width=20, count=3) == 6
    assert plans_made_by_two_rounds(width=60, count=1) == 1
