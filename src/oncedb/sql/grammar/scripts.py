"""The whole grammar, with the statements that scripts have around their queries."""

from __future__ import annotations

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from oncedb.sql.grammar.definitions import DefinitionParser
from oncedb.sql.grammar.statements import ScriptSyntax, all_from
from oncedb.sql.shapes import is_repeatable
from oncedb.sql.syntax import bare_name

BUILT_IN_EXTENSIONS = "core_functions", "httpfs", "icu", "json", "parquet"
# A PRAGMA that starts with enable_ or disable_ is one of these settings.
_SWITCHES = {
    "progress_bar": "enable_progress_bar",
    "print_progress_bar": "enable_progress_bar_print",
    "object_cache": "enable_object_cache",
    "checkpoint_on_shutdown": "checkpoint_on_shutdown",
    "verification": "enable_verification",
    "profiling": "enable_profiling",
    "profile": "enable_profiling",
}
_LISTINGS = "table_info", "show", "version", "platform", "database_list"
_SHOWN = {"show_tables": "tables", "show_tables_expanded": "all", "show_databases": "databases"}


class ScriptParser(DefinitionParser):
    """CALL and most PRAGMAs come out as the query or the SET that they stand for."""

    def _parse_statement(self) -> exp.Expr | None:
        if self._word() == "force" and self._next.text.lower() in ("checkpoint", "install"):
            self._advance()
        if self._word() in ("set", "reset") and self._next.text.lower() == "variable":
            return self._variable()
        if self._match_text_seq("COPY", "FROM", "DATABASE"):
            return self._copy_database()
        parse = {
            "pragma": self._pragma,
            "call": self._call,
            "checkpoint": self._checkpoint,
            **dict.fromkeys(("analyze", "analyse"), self._analyze),
            **dict.fromkeys(("install", "load"), self._extension),
            **dict.fromkeys(("export", "import"), self._export_or_import),
            "prepare": self._prepare,
            "execute": self._execute,
            "deallocate": self._deallocate,
        }.get(self._word())
        if parse is None:
            return super()._parse_statement()
        self._advance()
        return parse()

    def _arguments(self) -> list[exp.Expr]:
        return self._parse_wrapped_csv(self._parse_lambda) if self._word() == "(" else []

    def _pragma(self) -> exp.Expr:
        identifier = self._name()
        name = identifier.name.lower()
        values = [self._need(self._parse_disjunction())] if self._match(TokenType.EQ) else self._arguments()
        switch, _, subject = name.partition("_")
        if name in _LISTINGS:
            return all_from(exp.Table(this=exp.Anonymous(this=f"pragma_{name}", expressions=values)))
        if len(values) == 1:
            return _assignment(identifier, values[0])
        if not values and name in _SHOWN:
            return all_from(exp.Show(this=_SHOWN[name]))
        if not values and name == "force_checkpoint":
            return ScriptSyntax(verb="checkpoint")
        if not values and switch in ("enable", "disable") and subject in _SWITCHES:
            return _assignment(exp.to_identifier(_SWITCHES[subject]), exp.Boolean(this=switch == "enable"))
        raise self._refuse(f"PRAGMA {name}")

    def _call(self) -> exp.Expr:
        table = self._parse_table_parts()
        self._need(table and isinstance(table.this, exp.Anonymous))
        assert table
        if table.this.name.lower() in ("checkpoint", "force_checkpoint") and not table.this.expressions:
            return ScriptSyntax(verb="checkpoint")
        return all_from(table)

    def _checkpoint(self) -> exp.Expr:
        return ScriptSyntax(verb="checkpoint", this=self._name() if self._curr else None)

    def _analyze(self) -> exp.Expr:
        table = self._object_name() if self._curr else None
        columns = self._parse_wrapped_csv(self._name) if self._word() == "(" else []
        return ScriptSyntax(verb="analyze", this=table, expressions=columns)

    def _extension(self) -> exp.Expr:
        if (name := self._name().name).lower() not in BUILT_IN_EXTENSIONS:
            self._retreat(self._index - 1)
            error = self._refuse(
                f'the extension "{name}"' if name.isidentifier() else "an extension from a file"
            )
            error.hint = f"Only these are built in: {', '.join(BUILT_IN_EXTENSIONS)}."
            raise error
        if self._curr and not self._match_text_seq("FROM", "CORE"):
            raise self._refuse("choosing a repository or a version of an extension")
        return ScriptSyntax(verb="load")

    def _export_or_import(self) -> exp.Expr:
        verb = self._prev.text.lower()
        self._need(self._match(TokenType.DATABASE))
        if verb == "import":
            return ScriptSyntax(verb=verb, expression=self._path())
        catalog = self._name() if self._next.text.lower() == "to" else None
        self._need(not catalog or self._match_text_seq("TO"))
        return ScriptSyntax(
            verb=verb, this=catalog, expression=self._path(), expressions=self._option_nodes()
        )

    def _copy_database(self) -> exp.Expr:
        source = self._name()
        self._need(self._match_text_seq("TO"))
        target, parts = self._name(), [name for name, _ in self._options()] if self._curr else []
        self._need(parts in ([], ["schema"], ["data"]))
        return ScriptSyntax(verb="copy", this=source, expression=target, kind="".join(parts))

    def _variable(self) -> exp.Expr:
        sets = self._word() == "set"
        self._advance(2)
        node = ScriptSyntax(verb="variable", this=self._name())
        if sets:
            self._need(self._match(TokenType.EQ) or self._match_text_seq("TO"))
            value = self._need(self._parse_disjunction())
            word = bare_name(value)  # which is text, as for any SET
            node.set("expression", exp.Select(expressions=[exp.Literal.string(word) if word else value]))
        return node

    def _prepare(self) -> exp.Expr:
        name = self._name()
        if self._word() == "(":
            raise self._refuse("PREPARE with a list of types")
        self._need(self._match(TokenType.ALIAS))
        start = self._index
        if not (is_repeatable(tree := self._need(self._parse_statement())) or isinstance(tree, exp.Copy)):
            raise self._refuse("PREPARE of anything but a query, a change of rows or COPY")
        return ScriptSyntax(verb="prepare", this=name, sql=self._text_from(start))

    def _execute(self) -> exp.Expr:
        return ScriptSyntax(verb="execute", this=self._name(), expressions=self._arguments())

    def _deallocate(self) -> exp.Expr:
        if self._next:
            self._match_text_seq("PREPARE")
        if self._word() == "all":
            raise self._refuse("DEALLOCATE ALL")
        return ScriptSyntax(verb="prepare", this=self._name())


def _assignment(name: exp.Expr, value: exp.Expr) -> exp.Expr:
    return exp.Set(expressions=[exp.SetItem(this=exp.EQ(this=name, expression=value))])
