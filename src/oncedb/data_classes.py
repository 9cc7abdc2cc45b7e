"""The standard `dataclass`, but each method is compiled when it is first used.

The standard one compiles six methods for a frozen class as it is declared. A process uses few of them, and
compiling them all took longer than the rest of importing the engine.
"""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError
from functools import cache, partial
from reprlib import recursive_repr
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

Fields = Sequence[Field[Any]]


class _Pending:
    """Stands for a method until it is looked up. Two threads may both make it, and either result will do."""

    def __init__(self, cls: type, name: str, make: Callable[[Any, Fields], Any]) -> None:
        self._cls, self._name, self._make = cls, name, make

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        method = self._make(self._cls, dataclasses.fields(self._cls))
        method.__qualname__ = f"{self._cls.__qualname__}.{self._name}"
        setattr(self._cls, self._name, method)
        return method.__get__(instance, owner)


def _declare(cls: Any = None, /, *, frozen: bool = False, eq: bool = True, kw_only: bool = False) -> Any:
    if cls is None:
        return partial(_declare, frozen=frozen, eq=eq, kw_only=kw_only)
    fields: dict[str, Field[Any]] = {}
    for base in reversed(cls.__mro__[1:]):
        fields |= getattr(base, "__dataclass_fields__", {})
    for name, annotation in inspect.get_annotations(cls).items():
        if not str(annotation).startswith(("ClassVar", "typing.ClassVar")):
            fields[name] = _field(cls, name, annotation, kw_only)
    cls.__dataclass_fields__, cls.__dataclass_params__ = fields, _parameters(frozen, eq)
    if "__match_args__" not in vars(cls):
        positional = tuple(name for name, f in fields.items() if f.init and not f.kw_only)
        cls.__match_args__ = positional  # type: ignore[misc]

    makers = {"__init__": _init, "__repr__": _repr} | ({"__eq__": _eq} if eq else {})
    for name, make in makers.items():
        if name not in vars(cls):
            setattr(cls, name, _Pending(cls, name, make))
    if eq and not vars(cls).get("__hash__"):
        cls.__hash__ = _Pending(cls, "__hash__", _hash) if frozen else None
    if frozen:
        cls.__setattr__, cls.__delattr__ = _refuse, _refuse
    return cls


def _field(cls: type, name: str, annotation: Any, kw_only: bool) -> Field[Any]:
    field: Any = getattr(cls, name, MISSING)
    if not isinstance(field, Field):
        field = dataclasses.field(default=field)
    elif field.default is MISSING:
        delattr(cls, name)
    else:
        setattr(cls, name, field.default)
    field.name, field.type, field._field_type = name, annotation, dataclasses._FIELD  # type: ignore[attr-defined]
    if field.kw_only is MISSING:
        field.kw_only = kw_only
    return field  # type: ignore[no-any-return]


@cache
def _parameters(frozen: bool, eq: bool) -> Any:
    empty: Any = type("Empty", (), {"__doc__": "Has no fields."})
    return dataclasses.dataclass(empty, init=False, repr=False, frozen=frozen, eq=eq).__dataclass_params__


def _refuse(self: object, name: str, value: object = None) -> None:
    raise FrozenInstanceError(f"cannot change {name!r}")


@cache
def _template(source: str) -> CodeType:
    return next(each for each in compile(source, "<string>", "exec").co_consts if isinstance(each, CodeType))


def _function(source: str, fields: Fields, scope: dict[str, Any]) -> Any:
    """`source` calls the fields `_0`, `_1` and so on, so that classes of one shape compile it only once."""
    names, code = {f"_{at}": f.name for at, f in enumerate(fields)}, _template(source)

    def named(words: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple([names.get(word, word) for word in words])

    parts = {part: named(getattr(code, part)) for part in ("co_varnames", "co_names", "co_consts")}
    return FunctionType(code.replace(**parts), scope)  # type: ignore[arg-type]


def _init(cls: Any, fields: Fields) -> Any:
    scope: dict[str, Any] = {"_set": object.__setattr__, "_MISSING": MISSING}
    positional, named, body = ["self"], ["*"], []
    defaults, named_defaults = list[object](), dict[str, object]()
    for at, f in enumerate(fields):
        value = name = f"_{at}"
        if f.default_factory is not MISSING:
            scope[f"_make{name}"] = f.default_factory
            value = f"_make{name}()" + (f" if {name} is _MISSING else {name}" if f.init else "")
        elif not f.init:
            continue
        if f.init:
            (named if f.kw_only else positional).append(name)
            if f.default is MISSING and f.default_factory is MISSING:
                if defaults and not f.kw_only:
                    raise TypeError(f"{f.name!r} has no default, and follows a field that has")
            elif f.kw_only:
                named_defaults[f.name] = f.default
            else:
                defaults.append(f.default)
        frozen = cls.__dataclass_params__.frozen
        body.append(f"_set(self, {name!r}, {value})" if frozen else f"self.{name} = {value}")
    if hasattr(cls, "__post_init__"):
        body.append("self.__post_init__()")
    parameters = ", ".join(positional + (named if named[1:] else []))
    method = _function(f"def __init__({parameters}): {'; '.join(body) or 'pass'}", fields, scope)
    method.__defaults__, method.__kwdefaults__ = tuple(defaults), named_defaults
    return method


def _values(owner: str, count: int) -> str:
    return "(" + "".join([f"{owner}._{at}," for at in range(count)]) + ")"


def _eq(cls: type, fields: Fields) -> Any:
    fields = [f for f in fields if f.compare]
    same = f"{_values('self', len(fields))} == {_values('other', len(fields))}"
    body = f"return {same} if other.__class__ is self.__class__ else NotImplemented"
    return _function(f"def __eq__(self, other): {body}", fields, {})


def _hash(cls: type, fields: Fields) -> Any:
    fields = [f for f in fields if f.compare]
    return _function(f"def __hash__(self): return hash({_values('self', len(fields))})", fields, {})


def _repr(cls: type, fields: Fields) -> Any:
    names = [f.name for f in fields if f.repr]

    @recursive_repr()
    def show(self: object) -> str:
        return f"{type(self).__qualname__}({', '.join([f'{n}={getattr(self, n)!r}' for n in names])})"

    return show


if TYPE_CHECKING:
    from dataclasses import dataclass as dataclass
else:
    dataclass = _declare
