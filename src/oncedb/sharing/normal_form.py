"""Plans in normal form, in which equal computations are one object.

Projections are inlined. Inner joins are flattened and put in one order, with their equalities on them and
every other filter above. A filter that can raise stays where it is, and so do the conjuncts beside it.

A table has the same columns wherever it is read, so a normal plan is for matching and costing, and must be
copied (`rewriting`) before it can run.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import field, fields, replace
from itertools import islice

from oncedb.data_classes import dataclass
from oncedb.functions import is_volatile
from oncedb.optimizer.facts import Facts
from oncedb.optimizer.predicates import is_safe
from oncedb.plan.expressions import Call, Column, Expr, fresh, substitute, walk
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Filter,
    Join,
    JoinKind,
    Plan,
    PreviousRound,
    Recursive,
    Shared,
    Together,
    UnionAll,
    Values,
    Window,
)
from oncedb.plan.patterns import MIRRORED, is_call, is_connective
from oncedb.plan.traversal import expressions, inputs, map_expressions, map_inputs, nodes

Names = Mapping[Column, Expr]

_LARGE = 200  # subexpressions; inlining may double them at each projection


@dataclass(frozen=True)
class Form:
    """The rows of the product of `leaves` that pass `conjuncts`. `names` gives a plan's columns in theirs."""

    leaves: tuple[Plan, ...]
    conjuncts: tuple[Expr, ...]
    names: Names


@dataclass(frozen=True)
class _Scope:
    """Within a correlated subquery: the normal plan that it depends on, and the columns that it can see."""

    outer: Plan | None = None
    names: Names = field(default_factory=dict)


_TOP = _Scope()


class NormalForms:
    def __init__(self, root: Plan, facts: Facts) -> None:
        self._facts = facts
        self._forms: dict[Plan, Form | None] = {}
        self._interned: dict[Hashable, Plan] = {}
        self._defined: dict[Plan, list[Column]] = {}
        self._settled: set[Plan] = set()
        self._numbers: dict[Hashable, int] = {}
        self._safe: dict[Expr, bool] = {}
        self._readings = Counter(node.input for node in nodes(root) if isinstance(node, Shared))
        # How much of its input's work each Shared does: all if it only renames, a part for a CTE, else none.
        self.shares: dict[Shared, float] = {}

    def of(self, plan: Plan) -> tuple[Plan, Names] | None:
        """The normal plan, and the given one's columns in its terms. None if nothing can equal it."""
        form = self._form(plan, _TOP)
        return (self._whole(form), form.names) if form else None

    def over_producer(self, plan: Plan, producer: Plan) -> tuple[Plan, Names]:
        """As `of`, for a plan that is to read `producer` where that is among its inputs."""
        normal = self.of(producer)
        assert normal
        kept = self._forms[producer]
        self._forms[producer] = self._reading(*normal, "producer", 0.0)
        try:
            derived = self.of(plan)
        finally:
            self._forms[producer] = kept
        assert derived
        return derived

    def number(self, thing: Hashable) -> int:
        """Orders nodes and expressions, by when they were first seen."""
        return self._numbers.setdefault(thing, len(self._numbers))

    def _form(self, plan: Plan, scope: _Scope) -> Form | None:
        if plan not in self._forms:
            unique = isinstance(plan, Recursive | PreviousRound | Together)
            unique = unique or any(map(is_volatile, expressions(plan)))
            self._forms[plan] = None if unique else self._derive(plan, scope)
        return self._forms[plan]

    def _derive(self, plan: Plan, scope: _Scope) -> Form | None:
        if isinstance(plan, Shared):
            return self._named(plan, scope)
        if isinstance(plan, Join):
            return self._join(plan, scope)
        below = [form for child in inputs(plan) if (form := self._form(child, scope))]
        if len(below) < len(inputs(plan)):
            return None
        if isinstance(plan, Filter):
            (form,), names = below, {**scope.names, **below[0].names}
            added = tuple(self._expr(conjunct, names) for conjunct in plan.conjuncts)
            return replace(form, conjuncts=form.conjuncts + added)
        if isinstance(plan, Compute):
            (form,), names = below, {**scope.names, **below[0].names}
            defined = {column: self._expr(expr, names) for column, expr in plan.definitions}
            form = replace(form, names={**form.names, **defined})
            is_large = any(any(islice(walk(expr), _LARGE, None)) for expr in defined.values())
            return self._computed(form, form.names) if is_large else form
        if isinstance(plan, UnionAll):
            below = [self._computed(*each) for each in zip(below, plan.sources, strict=True)]
            sources = zip(below, plan.sources, strict=True)
            renamed = tuple(tuple(_column(form, c) for c in source) for form, source in sources)
            return self._operator(replace(plan, sources=renamed), below, scope)
        return self._operator(plan, below, scope)

    def _operator(self, plan: Plan, below: Sequence[Form], scope: _Scope) -> Form:
        """Any node that is equal to another of its type when their fields are."""
        passed = {column: expr for form in below for column, expr in form.names.items()}
        names, wholes = {**scope.names, **passed}, iter([self._whole(form) for form in below])
        defined = plan.columns.difference(passed)
        node = map_expressions(map_inputs(plan, lambda _: next(wholes)), lambda e: self._expr(e, names))
        kept = {column: expr for column, expr in passed.items() if column in plan.columns}
        normal, renamed = self._intern(self._ordered(node), defined, None if below else scope.outer)
        return Form((normal,), (), {**kept, **renamed})

    def _ordered(self, node: Plan) -> Plan:
        def place(pair: tuple[Column, Hashable]) -> int:
            return self.number(pair[1])

        if isinstance(node, Aggregate):
            keys, calls = sorted(node.keys, key=place), sorted(node.aggregates, key=place)
            return Aggregate(node.input, tuple(keys), tuple(calls))
        return replace(node, calls=tuple(sorted(node.calls, key=place))) if isinstance(node, Window) else node

    def _intern(
        self, node: Plan, defined: frozenset[Column] = frozenset(), tag: Hashable = None
    ) -> tuple[Plan, dict[Column, Column]]:
        """The first node that was like this one but for the columns it defines, and its names for those."""
        key, own = _shape(node, defined)
        normal = self._interned.setdefault((key, tag), node)
        self.number(normal)
        theirs = self._defined.setdefault(normal, own)
        return normal, dict(zip(own, theirs, strict=True))

    def _named(self, shared: Shared, scope: _Scope) -> Form | None:
        if self._facts.outer_columns(shared.input) or not (normal := self.of(shared.input)):
            return None
        readings = self._readings[shared.input]
        form = self._reading(*normal, shared.name or "shared", 1 / readings, (readings, scope.outer))
        return replace(form, names={column: form.names[source] for column, source in shared.outputs})

    def _reading(self, normal: Plan, names: Names, name: str, share: float, tag: Hashable = None) -> Form:
        key = Shared, normal, share, tag
        if (reading := self._interned.get(key)) is None:
            outputs = tuple((fresh(column), column) for column in sorted(normal.columns))
            reading = self._interned[key] = Shared(normal, outputs, name, producer=not share)
            self.shares[reading] = share
            self._settle(Form((reading,), (), {}), reading)
        assert isinstance(reading, Shared)
        renamed = {old: new for new, old in reading.outputs}
        return Form((reading,), (), {column: substitute(expr, renamed) for column, expr in names.items()})

    def _computed(self, form: Form, columns: Iterable[Column]) -> Form:
        """The same rows, in which `columns` are columns and not expressions."""
        exprs = {expr for column in columns if not isinstance(expr := form.names[column], Column)}
        if not exprs:
            return form
        own = {expr: fresh(column) for column, expr in form.names.items() if expr in exprs}
        pairs = tuple((own[expr], expr) for expr in sorted(exprs, key=self.number))
        normal, renamed = self._intern(Compute(self._whole(form), pairs), frozenset(own.values()))
        names = {column: renamed[own[expr]] if expr in own else expr for column, expr in form.names.items()}
        return Form((normal,), (), names)

    # Joins

    def _join(self, join: Join, scope: _Scope) -> Form | None:
        if not (left := self._form(join.left, scope)):
            return None
        if not all(map(self._is_safe, left.conjuncts)) or join.kind is JoinKind.FULL:
            left = Form((self._whole(left),), (), left.names)
        inner, right_scope = join.kind is JoinKind.INNER, scope
        if self._facts.is_dependent(join):
            inner = False
            right_scope = _Scope(self._source(left)[0], {**scope.names, **left.names})
        if not (right := self._form(join.right, right_scope)):
            return None
        if join.kind is JoinKind.FULL:
            left = self._computed(left, left.names)
        if join.kind is not JoinKind.INNER and join.kind.keeps_right_columns:
            right = self._computed(right, right.names)  # or a constant would not be NULL where it is padded
        if not inner or not all(map(self._is_safe, right.conjuncts)):
            right = Form((self._whole(right),), (), right.names)
        right = self._apart(right, left)
        names = {**scope.names, **left.names, **right.names}
        conjuncts = tuple(self._expr(conjunct, names) for conjunct in join.conjuncts)
        visible = {**left.names, **right.names} if join.kind.keeps_right_columns else left.names
        if inner:
            return Form(left.leaves + right.leaves, left.conjuncts + right.conjuncts + conjuncts, visible)
        source, lifted = self._source(left)
        test = join.test and self._expr(join.test, names)
        node = Join(join.kind, source, right.leaves[0], self._in_order(conjuncts), join.mark, test)
        normal, mark = self._intern(node, join.mark.columns if join.mark else frozenset())
        return Form((normal,), lifted, {**visible, **mark})

    def _apart(self, form: Form, other: Form) -> Form:
        """With new columns for any leaf that has some of the other's, as in a self-join."""
        taken = {column for leaf in other.leaves for column in leaf.columns}
        own = {column for leaf in form.leaves for column in leaf.columns}
        if taken.isdisjoint(own):
            return form
        leaves, renamed = [], dict[Column, Expr]()
        for leaf in form.leaves:
            copy, names, instance = leaf, _itself(leaf), 0
            while not taken.isdisjoint(copy.columns) or (instance and not own.isdisjoint(copy.columns)):
                instance += 1
                reading = self._reading(leaf, _itself(leaf), "", 1.0, instance)
                copy, names = reading.leaves[0], reading.names
            leaves.append(copy)
            renamed.update(names)
            taken |= copy.columns
        conjuncts = tuple(self._expr(conjunct, renamed) for conjunct in form.conjuncts)
        return Form(tuple(leaves), conjuncts, {c: self._expr(e, renamed) for c, e in form.names.items()})

    def _whole(self, form: Form) -> Plan:
        source, conjuncts = self._source(form)
        normal = self._intern(Filter(source, conjuncts))[0] if conjuncts else source
        self._settle(form, normal)
        return normal

    def _settle(self, form: Form, normal: Plan) -> None:
        """A normal plan is its own normal form, when a kind builds on it."""
        if normal not in self._settled:
            self._settled.add(normal)
            self._forms[normal] = Form(form.leaves, form.conjuncts, _itself(normal))

    def _source(self, form: Form) -> tuple[Plan, tuple[Expr, ...]]:
        """The leaves, joined by their equalities; and the other conjuncts."""
        conjuncts, leaves = self._in_order(form.conjuncts), sorted(form.leaves, key=self.number)
        source, used = leaves.pop(0), list[Expr]()
        while leaves:
            joins = [Join(JoinKind.INNER, source, leaf) for leaf in leaves]
            keys = [tuple(c for c in conjuncts if self._is_safe(c) and join.key_of(c)) for join in joins]
            at = next((at for at, found in enumerate(keys) if found), 0)
            source = self._intern(Join(JoinKind.INNER, source, leaves.pop(at), keys[at]))[0]
            used += keys[at]
        self._settle(Form(form.leaves, tuple(used), {}), source)
        return source, tuple(conjunct for conjunct in conjuncts if conjunct not in used)

    # Expressions

    def _expr(self, expr: Expr, names: Names) -> Expr:
        return self._tidy(substitute(expr, names))

    def _tidy(self, expr: Expr) -> Expr:
        """With the operands of comparisons, AND, OR and IN in one order."""
        if not isinstance(expr, Call):
            return expr
        if is_connective(expr):
            args = tuple(map(self._tidy, expr.args))
            return Call(expr.name, self._sorted(args) if self._is_safe(expr) else args, expr.type)
        if is_call(expr, "in") and self._is_safe(expr):
            return Call("in", (expr.args[0], *self._sorted(expr.args[1:])), expr.type)
        if expr.name in MIRRORED and all(arg.columns for arg in expr.args):
            args = self._sorted(expr.args)
            return expr if args == expr.args else Call(MIRRORED[expr.name], args, expr.type)
        return expr

    def _sorted(self, exprs: Iterable[Expr]) -> tuple[Expr, ...]:
        return tuple(sorted(exprs, key=self.number))

    def _in_order(self, conjuncts: Iterable[Expr]) -> tuple[Expr, ...]:
        """Those that can raise come last, as they were written."""
        distinct = dict.fromkeys(conjuncts)
        return *self._sorted(filter(self._is_safe, distinct)), *(c for c in distinct if not self._is_safe(c))

    def _is_safe(self, expr: Expr) -> bool:
        if (safe := self._safe.get(expr)) is None:
            safe = self._safe[expr] = is_safe(expr)
        return safe


def _itself(plan: Plan) -> Names:
    return {column: column for column in plan.columns}


def _column(form: Form, column: Column) -> Column:
    name = form.names[column]
    assert isinstance(name, Column)
    return name


def _shape(node: Plan, defined: frozenset[Column]) -> tuple[Hashable, list[Column]]:
    """The node's fields, with only a place and a type for each column that it defines; and those columns."""
    places: dict[Column, int] = {}

    def shape(value: object) -> Hashable:
        if isinstance(value, Column) and value in defined:
            return Column, places.setdefault(value, len(places)), value.type
        if type(value) is tuple:
            return tuple(map(shape, value))
        return value.hex() if isinstance(value, float) and isinstance(node, Values) else value

    shaped = tuple(shape(getattr(node, each.name)) for each in fields(node) if each.name != "alias")
    return (type(node).__name__, shaped), list(places)
