"""Changes of rows, ALTER, VACUUM and transactions, where sqlglot's grammar takes too much or too little."""

from __future__ import annotations

from typing import ClassVar

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from oncedb.errors import Span, UnsupportedError
from oncedb.sql.grammar.reshaping import ReshapingParser


class VacuumSyntax(exp.Expression):
    arg_types: ClassVar = {"this": False}


class WhenSyntax(exp.Expression):
    """A clause of MERGE. `this` is MATCHED, NOT MATCHED or NOT MATCHED BY SOURCE.

    Its `expressions` are assignments, values or a message. Without any it takes the source's `whole` row.
    """

    arg_types: ClassVar = dict.fromkeys(("this", "where", "action", "columns", "expressions", "whole"), False)


class ChangeParser(ReshapingParser):
    """An assignment is an `EQ` of a name and a value. A DEFAULT has its text as `meta["sql"]`."""

    CONSTRAINT_PARSERS: ClassVar = {
        **ReshapingParser.CONSTRAINT_PARSERS,
        "DEFAULT": lambda self: self._default(),
    }

    def _parse_statement(self) -> exp.Expr | None:
        parse = {
            "update": self._update,
            "delete": self._delete,
            "merge": self._merge,
            "truncate": self._truncate,
            "alter": self._alter,
            "vacuum": self._vacuum,
            **dict.fromkeys(("begin", "start"), self._begin),
            **dict.fromkeys(("commit", "end", "rollback", "abort"), self._end),
        }.get(self._word())
        if parse is None:
            return super()._parse_statement()
        self._advance()
        return parse()

    def _text_from(self, index: int) -> str:
        """From that token up to the last one that was read."""
        return self.sql[self._tokens[index].start : self._prev.end + 1]

    def _refuse(self, feature: str) -> UnsupportedError:
        token = self._curr or self._prev
        return UnsupportedError(f"{feature} is not supported", span=Span(token.start, token.end + 1))

    def _name(self) -> exp.Expr:
        return self._need(self._parse_id_var())

    def _default(self) -> exp.Expr:
        start = self._index
        node = exp.DefaultColumnConstraint(this=self._need(self._parse_bitwise()))
        node.meta["sql"] = self._text_from(start)
        return node

    # Rows

    def _table_name(self) -> exp.Expr:
        return self._need(self._parse_table_parts(schema=True))

    def _target(self) -> exp.Expr:
        table = self._table_name()
        announced = self._match(TokenType.ALIAS)
        if self._word() not in ("set", "using", "where", "returning") and (
            alias := self._parse_id_var(False)
        ):
            table.set("alias", exp.TableAlias(this=alias))
        self._need(table.alias or not announced)
        return table

    def _tables_after(self, word: str) -> exp.Expr | None:
        return self._need(self._parse_table(joins=True)) if self._match_text_seq(word) else None

    def _update(self) -> exp.Expr:
        return exp.Update(
            this=self._target(),
            expressions=self._assignments(),
            from_=self._tables_after("FROM"),
            where=self._parse_where(),
            returning=self._parse_returning(),
        )

    def _delete(self) -> exp.Expr:
        self._need(self._match(TokenType.FROM))
        return exp.Delete(
            this=self._target(),
            using=self._tables_after("USING"),
            where=self._parse_where(),
            returning=self._parse_returning(),
        )

    def _merge(self) -> exp.Expr:
        """`using` is a join of the source to the table, which keeps the rows that the clauses are for."""
        self._need(self._match(TokenType.INTO))
        target = self._target()
        join = exp.Join(this=self._need(self._match(TokenType.USING) and self._parse_table()))
        if self._match(TokenType.USING):
            join.set("using", self._parse_using_identifiers())
        else:
            join.set("on", self._need(self._match(TokenType.ON) and self._parse_disjunction()))
        whens = []
        while self._match(TokenType.WHEN):
            whens.append(self._when())
        kept = tuple(
            any(when.this == case for when in whens) for case in ("NOT MATCHED", "NOT MATCHED BY SOURCE")
        )
        join.set("side", {(True, True): "FULL", (True, False): "LEFT", (False, True): "RIGHT"}.get(kept))  # type: ignore[arg-type]
        return exp.Merge(this=target, using=join, whens=self._need(whens), returning=self._parse_returning())

    def _when(self) -> exp.Expr:
        case = "NOT MATCHED" if self._match(TokenType.NOT) else "MATCHED"
        self._need(self._match_text_seq("MATCHED"))
        if (
            case != "MATCHED"
            and not self._match_text_seq("BY", "TARGET")
            and self._match_text_seq("BY", "SOURCE")
        ):
            case = "NOT MATCHED BY SOURCE"
        condition = self._need(self._parse_disjunction()) if self._match(TokenType.AND) else None
        self._need(self._match(TokenType.THEN))
        action = self._word().upper()
        self._need(action in ("INSERT", "UPDATE", "DELETE", "ERROR", "DO"))
        self._advance()
        node = WhenSyntax(this=case, where=condition, action=action)
        if action == "DO":
            self._need(self._match_text_seq("NOTHING"))
        elif action == "ERROR" and self._word() not in ("when", "returning") and self._curr:
            node.set("expressions", [self._need(self._parse_disjunction())])
        elif action in ("INSERT", "UPDATE"):
            self._written(node)
        return node

    def _written(self, when: exp.Expr) -> None:
        """What a clause of MERGE inserts or sets."""
        by_name = self._match_text_seq("BY", "NAME")
        self._match_text_seq("BY", "POSITION")
        inserts = when.args["action"] == "INSERT"
        if inserts and self._match_text_seq("DEFAULT", "VALUES"):
            return
        if inserts and not by_name and self._word() in ("(", "values"):
            when.set("columns", self._parse_wrapped_csv(self._name) if self._word() == "(" else [])
            self._need(self._match(TokenType.VALUES))
            when.set("expressions", self._need(self._parse_wrapped_csv(self._assigned)))
        elif not inserts and not by_name and self._word() == "set" and self._next.text != "*":
            when.set("expressions", self._need(self._assignments()))
        else:
            self._match(TokenType.STAR) if inserts else self._match_pair(TokenType.SET, TokenType.STAR)
            when.set("whole", "BY NAME" if by_name else "BY POSITION")

    def _truncate(self) -> exp.Expr:
        self._match(TokenType.TABLE)
        return exp.Delete(this=self._table_name())

    def _assignments(self) -> list[exp.Expr]:
        self._need(self._match(TokenType.SET))
        return [each for several in self._parse_csv(self._assignment) for each in several]

    def _assignment(self) -> list[exp.Expr]:
        """`a = 1`, or `(a, b) = (1, 2)`."""
        several = self._curr.token_type == TokenType.L_PAREN
        names = self._parse_wrapped_csv(self._name) if several else [self._name()]
        self._need(self._match(TokenType.EQ))
        if several and self._next and self._next.text.lower() in ("select", "with", "from"):
            raise self._refuse("setting several columns from one subquery")
        if several:
            self._match_text_seq("ROW")
        values = self._parse_wrapped_csv(self._assigned) if several else [self._assigned()]
        self._need(names and len(names) == len(values))
        return [exp.EQ(this=name, expression=value) for name, value in zip(names, values, strict=True)]

    def _assigned(self) -> exp.Expr:
        if self._word() != "default":
            return self._need(self._parse_disjunction())
        self._advance()
        return exp.Var(this="DEFAULT")

    def _parse_returning(self) -> exp.Returning | None:
        if not self._match(TokenType.RETURNING):
            return None
        return exp.Returning(expressions=self._need(self._parse_expressions()))

    def _parse_on_conflict(self) -> exp.OnConflict | None:
        if not self._match_text_seq("ON", "CONFLICT"):
            return None
        if self._word() == "on":
            raise self._refuse("ON CONFLICT ON CONSTRAINT")
        listed = self._curr.token_type == TokenType.L_PAREN
        keys = self._need(self._parse_wrapped_csv(self._name)) if listed else []
        if self._word() == "where":
            raise self._refuse("WHERE before the DO of ON CONFLICT")
        if self._match_text_seq("DO", "NOTHING"):
            return exp.OnConflict(conflict_keys=keys)
        self._need(self._match_text_seq("DO", "UPDATE"))
        return exp.OnConflict(conflict_keys=keys, expressions=self._assignments(), where=self._parse_where())

    # Definitions

    def _alter(self) -> exp.Expr:
        if (kind := self._word().upper()) not in ("TABLE", "VIEW"):
            raise self._refuse(f"ALTER {kind}")
        self._advance()
        exists, table = self._parse_exists(), self._table_name()
        actions = {"rename": self._rename}
        if kind == "TABLE":
            actions |= {"add": self._add, "drop": self._drop_column, "alter": self._alter_column}
        if (parse := actions.get(self._need(self._word()))) is None:
            raise self._refuse(f"ALTER {kind} ... {self._word().upper()}")
        self._advance()
        node = exp.Alter(this=table, kind=kind, exists=exists, actions=[parse()])
        if self._curr.token_type == TokenType.COMMA:
            raise self._refuse("ALTER TABLE with several actions")
        return node

    def _column_name(self) -> exp.Expr:
        """`meta["path"]` has the names of any fields after it."""
        name, *fields = self._need(self._parse_csv(self._name, TokenType.DOT))
        name.meta["path"] = [field.name for field in fields]
        return name

    def _rename(self) -> exp.Expr:
        if self._match_text_seq("TO"):
            return exp.AlterRename(this=self._name())
        self._match(TokenType.COLUMN)
        old = self._column_name()
        self._need(self._match_text_seq("TO"))
        return exp.RenameColumn(this=old, to=self._name())

    def _add(self) -> exp.Expr:
        if self._word() in ("constraint", "primary key", "unique", "foreign key", "check"):
            return exp.AddConstraint(expressions=[self._need(self._parse_constraint())])
        self._match(TokenType.COLUMN)
        exists = self._parse_exists(not_=True)
        column = self._parse_column_def(self._column_name())
        if not isinstance(column, exp.ColumnDef):
            self.raise_error()
        column.meta["if_not_exists"] = bool(exists)
        return column

    def _drop_column(self) -> exp.Expr:
        if self._word() == "constraint":
            raise self._refuse("DROP CONSTRAINT")
        self._match(TokenType.COLUMN)
        exists, name = self._parse_exists(), self._column_name()
        self._match_texts(("CASCADE", "RESTRICT"))  # a key or an index on the column forbids it either way
        return exp.Drop(this=name, exists=exists)

    def _alter_column(self) -> exp.Expr:
        self._match(TokenType.COLUMN)
        name = self._column_name()
        if self._match_text_seq("SET", "DEFAULT"):
            return exp.AlterColumn(this=name, default=self._default())
        if self._match_text_seq("DROP", "DEFAULT"):
            return exp.AlterColumn(this=name, drop=True)
        for word in ("SET", "DROP"):
            if self._match_text_seq(word, "NOT", "NULL"):
                return exp.AlterColumn(this=name, allow_null=word == "DROP")
        self._match_text_seq("SET", "DATA")
        self._need(self._match_text_seq("TYPE"))
        type = self._need(self._parse_types())
        collate = self._collation() if self._match(TokenType.COLLATE) else None
        using = self._need(self._parse_disjunction()) if self._match(TokenType.USING) else None
        return exp.AlterColumn(this=name, dtype=type, collate=collate, using=using)

    # The rest

    def _vacuum(self) -> exp.Expr:
        if self._word() in ("full", "freeze", "verbose", "("):
            raise self._refuse("VACUUM with options")
        self._match_texts(("ANALYZE", "ANALYSE"))  # statistics are always up to date
        node = VacuumSyntax(this=self._table_name() if self._curr else None)
        if self._curr.token_type == TokenType.L_PAREN:
            raise self._refuse("VACUUM of single columns")
        return node

    def _begin(self) -> exp.Expr:
        self._match_texts(("TRANSACTION", "WORK"))
        read_only = not self._match_text_seq("READ", "WRITE") and self._match_text_seq("READ", "ONLY")
        return exp.Transaction(modes=["READ ONLY"] if read_only else [])

    def _end(self) -> exp.Expr:
        node = exp.Commit() if self._prev.text.lower() in ("commit", "end") else exp.Rollback()
        self._match_texts(("TRANSACTION", "WORK"))
        if self._word() == "to":
            raise self._refuse("ROLLBACK TO a savepoint")
        return node
