"""Our `dataclass` makes classes that behave as the standard one's."""

import dataclasses
import inspect
from dataclasses import FrozenInstanceError, field, fields, replace
from typing import ClassVar

import pytest

from oncedb.data_classes import dataclass


def declared(decorate):
    @decorate
    class Base:
        kind: ClassVar[str] = "base"
        a: int
        b: str = "b"
        note: str = field(default="", compare=False, repr=False)

    @decorate
    class Derived(Base):
        b: str = "other"
        made: tuple = field(default_factory=tuple)
        own: tuple = field(default_factory=tuple, init=False)
        twice: int = field(init=False)
        named: int = field(default=7, kw_only=True)

        def __post_init__(self):
            object.__setattr__(self, "twice", self.a * 2)

    return Base, Derived


def outcome(action):
    try:
        return action()
    except (TypeError, FrozenInstanceError) as error:
        return type(error)


def behaviour(base, derived):
    one = derived(a=1, note="x")
    return [
        [(f.name, f.default, f.init, f.kw_only) for f in fields(derived)],
        [(p.name, p.kind) for p in inspect.signature(derived).parameters.values()],
        (derived.__match_args__, derived.note, hasattr(derived, "made")),
        (repr(one), repr(base(a=3)), repr(replace(one, a=2, made=(1,), named=0))),
        (one == derived(a=1), one == derived(a=2), one == base(a=1), base(a=1) != base(a=1)),
        outcome(lambda: hash(one) == hash(derived(a=1))),
        outcome(lambda: derived(1).a),
        outcome(derived),
        outcome(lambda: setattr(one, "a", 5)),
        outcome(lambda: delattr(one, "a")),
    ]


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("eq", [False, True])
@pytest.mark.parametrize("kw_only", [False, True])
def test_as_the_standard_one(frozen, eq, kw_only):
    options = {"frozen": frozen, "eq": eq, "kw_only": kw_only}
    ours, standard = declared(dataclass(**options)), declared(dataclasses.dataclass(**options))
    assert behaviour(*ours) == behaviour(*standard)


def test_a_class_keeps_its_own_methods():
    @dataclass(frozen=True)
    class Own:
        a: int

        def __hash__(self):
            return 42

        def __repr__(self):
            return "own"

    assert (hash(Own(1)), repr(Own(1)), Own(1) == Own(1)) == (42, "own", True)
