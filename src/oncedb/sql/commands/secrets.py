"""CREATE SECRET and DROP SECRET. No error repeats a value, which may be a key in the wrong place."""

from __future__ import annotations

from collections.abc import Collection

from sqlglot import exp

from oncedb.credentials import SCHEMES, Secret
from oncedb.errors import BindError, Error, ParseError, UnsupportedError
from oncedb.sql.context import Environment
from oncedb.sql.grammar.statements import SecretSyntax
from oncedb.sql.queries.table_functions import python_value
from oncedb.sql.statements import CreateSecret, DropSecret
from oncedb.sql.syntax import did_you_mean

_TEXTS = "type", "provider", "key_id", "secret", "session_token", "profile", "region", "endpoint", "url_style"
_OPTIONS = (*_TEXTS, "use_ssl", "scope")
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def bind_secret(node: SecretSyntax, environment: Environment) -> CreateSecret | DropSecret:
    name, exists, replace = node.name.lower(), bool(node.args["exists"]), bool(node.args.get("replace"))
    if node.args["drop"]:
        return DropSecret(name, exists)
    if replace and exists:
        raise ParseError("OR REPLACE and IF NOT EXISTS exclude each other")
    options: dict[str, object] = {}
    for option in node.expressions:
        if option.name in options:
            raise ParseError(f'option "{option.name}" is given twice')
        options[option.name] = _value(option, environment)
    secret = _secret(options)
    return CreateSecret(name or f"__default_{secret.type}", secret, replace, exists)


def _value(option: exp.Expr, environment: Environment) -> object:
    if option.name not in _OPTIONS:
        hint = did_you_mean(option.name, _OPTIONS)
        raise UnsupportedError(f'the option "{option.name}" of CREATE SECRET is not supported', hint=hint)
    try:
        value = python_value(option.expression, "CREATE SECRET", environment)
    except Error:
        value = None
    if value is None or (option.name in _TEXTS and not isinstance(value, str)):
        raise _invalid(option.name, "a string in single quotes")
    return value


def _secret(options: dict[str, object]) -> Secret:
    texts = {name: value for name, value in options.items() if isinstance(value, str) and value}
    if "type" not in texts:
        raise BindError("CREATE SECRET needs a TYPE", hint="Add TYPE s3.")
    type = _choice(texts, "type", SCHEMES)
    provider = _choice(texts, "provider", ("config", "credential_chain")) if "provider" in texts else "config"
    if ("key_id" in texts) != ("secret" in texts) or ("session_token" in texts and "secret" not in texts):
        raise BindError("CREATE SECRET needs both KEY_ID and SECRET, or no keys at all")
    if "profile" in texts and provider == "config":
        raise BindError('the option "profile" of CREATE SECRET needs PROVIDER credential_chain')
    if (use_ssl := _FLAGS.get(str(options.get("use_ssl", True)).lower())) is None:
        raise _invalid("use_ssl", "true or false")
    scopes = scope if isinstance(scope := options.get("scope", []), list) else [scope]
    if not all(isinstance(each, str) for each in scopes):
        raise _invalid("scope", "a string or a list of strings")
    if (endpoint := texts.get("endpoint")) and "://" not in endpoint:
        endpoint = f"{'https' if use_ssl else 'http'}://{endpoint}"
    return Secret(
        type,
        tuple(map(str, scopes)),
        provider,
        key_id=texts.get("key_id"),
        secret=texts.get("secret"),
        session_token=texts.get("session_token"),
        profile=texts.get("profile"),
        region=texts.get("region"),
        endpoint=endpoint,
        url_style=_choice(texts, "url_style", ("path", "vhost")) if "url_style" in texts else None,
        use_ssl=use_ssl,
    )


def _choice(texts: dict[str, str], name: str, among: Collection[str]) -> str:
    if (value := texts[name].lower()) not in among:
        raise UnsupportedError(f"a {name.upper()} of secret other than {' or '.join(among)} is not supported")
    return value


def _invalid(name: str, expected: str) -> BindError:
    return BindError(f'the option "{name}" of CREATE SECRET must be {expected}')
