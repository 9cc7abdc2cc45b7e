"""The languages that can be parsed, and which of each grammar's nodes have a `uast:` type."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field, replace

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from oncedb.caching import cached_property
from oncedb.data_classes import dataclass
from oncedb.forking import new_lock
from oncedb.git.extra import require

TYPES = ("String", "Identifier", "Comment", "Import", "Function", "Bool")
_RUBY_IMPORTS = (b"require", b"require_relative", b"load")
_compiling = new_lock()


@dataclass(frozen=True, eq=False)
class Grammar:
    name: str  # Linguist's
    loader: str  # the module, and its function
    kinds: Mapping[str, str]  # for each of `TYPES`, the grammar's own names
    _queries: dict[str, Query] = field(default_factory=dict, init=False)

    @cached_property
    def language(self) -> Language:
        module, function = self.loader.split(".")
        return Language(getattr(require(module), function)())

    @cached_property
    def _types(self) -> dict[str, str]:
        return {kind: type for type, kinds in self.kinds.items() for kind in kinds.split()}

    def parse(self, source: bytes) -> Node:
        return Parser(self.language).parse(source).root_node

    def shared_type(self, node: Node) -> str | None:
        """One of `TYPES`, for a named node."""
        if (kind := node.type) == "call" and self.name == "Ruby":  # where imports are plain calls
            method = node.child_by_field_name("method")
            if not method or method.text not in _RUBY_IMPORTS or node.child_by_field_name("receiver"):
                return None
        return self._types.get(kind)

    def find(self, root: Node, type: str) -> list[Node]:
        """The nodes of one of `TYPES`, in document order, found without a walk in Python."""
        with _compiling:
            if (query := self._queries.get(type)) is None:
                kinds = [k for k in self.kinds[type].split() if self.language.id_for_node_kind(k, True)]
                pattern = " ".join(f"({kind}) @node" for kind in kinds)
                query = self._queries[type] = Query(self.language, pattern)
        nodes = QueryCursor(query).captures(root).get("node", [])
        if type == "Import":
            nodes = list(filter(self.shared_type, nodes))
        return sorted(nodes, key=lambda node: (node.start_byte, -node.end_byte))


def _grammar(name: str, loader: str, **kinds: str) -> Grammar:
    return Grammar(name, loader, {"Comment": "comment", "Bool": "true false", **kinds})


_JAVASCRIPT = _grammar(
    "JavaScript",
    "tree_sitter_javascript.language",
    String="string template_string",
    Identifier="identifier property_identifier private_property_identifier shorthand_property_identifier "
    "shorthand_property_identifier_pattern statement_identifier type_identifier",
    Import="import_statement",
    Function="function_declaration function_expression generator_function generator_function_declaration "
    "arrow_function method_definition",
)
_C = _grammar(
    "C",
    "tree_sitter_c.language",
    String="string_literal raw_string_literal",
    Identifier="identifier field_identifier type_identifier statement_identifier namespace_identifier",
    Import="preproc_include",
    Function="function_definition lambda_expression",
)

# In the order in which they are tried on source of no known language: the stricter first.
GRAMMARS = (
    _grammar(
        "Python",
        "tree_sitter_python.language",
        String="string",
        Identifier="identifier",
        Import="import_statement import_from_statement future_import_statement",
        Function="function_definition lambda",
    ),
    _grammar(
        "Go",
        "tree_sitter_go.language",
        String="interpreted_string_literal raw_string_literal",
        Identifier="identifier field_identifier package_identifier type_identifier label_name",
        Import="import_spec",
        Function="function_declaration method_declaration func_literal",
    ),
    _JAVASCRIPT,
    replace(_JAVASCRIPT, name="TypeScript", loader="tree_sitter_typescript.language_typescript"),
    replace(_JAVASCRIPT, name="TSX", loader="tree_sitter_typescript.language_tsx"),
    _grammar(
        "Java",
        "tree_sitter_java.language",
        String="string_literal",
        Identifier="identifier type_identifier",
        Comment="line_comment block_comment",
        Import="import_declaration",
        Function="method_declaration constructor_declaration lambda_expression",
    ),
    _grammar(
        "Rust",
        "tree_sitter_rust.language",
        String="string_literal raw_string_literal",
        Identifier="identifier field_identifier type_identifier shorthand_field_identifier",
        Comment="line_comment block_comment",
        Import="use_declaration extern_crate_declaration",
        Function="function_item closure_expression",
        Bool="boolean_literal",
    ),
    _C,
    replace(_C, name="C++", loader="tree_sitter_cpp.language"),
    _grammar(
        "Ruby",
        "tree_sitter_ruby.language",
        String="string heredoc_body",
        Identifier="identifier constant instance_variable class_variable global_variable",
        Import="call",
        Function="method singleton_method lambda",
    ),
    _grammar(
        "PHP",
        "tree_sitter_php.language_php",
        String="string encapsed_string heredoc nowdoc",
        Identifier="name",
        Import="namespace_use_declaration include_expression include_once_expression require_expression "
        "require_once_expression",
        Function="function_definition method_declaration anonymous_function arrow_function",
        Bool="boolean",
    ),
)
_ALIASES = {"cpp": "c++", "golang": "go", "js": "javascript", "jsx": "javascript", "ts": "typescript"}
_BY_NAME = {grammar.name.lower(): grammar for grammar in GRAMMARS}


def grammar_named(name: str) -> Grammar | None:
    return _BY_NAME.get(_ALIASES.get(name.lower(), name.lower()))
