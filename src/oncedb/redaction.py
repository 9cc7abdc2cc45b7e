"""Takes credentials out of text that is shown or saved: those within URLs, and those of CREATE SECRET.

It goes by patterns and not by the parser, since the text may be a statement that does not parse.
"""

from __future__ import annotations

import re
from collections.abc import Callable

# Up to a closing quote, the end of the line, or the next URL: a path may have spaces in it.
_URL = r"""(?i)(https?)?(://(?:[^\s"']|'(?![\s,;)\]]|$)|[ ](?!\S*://))++)"""
_LOGIN = r"(?<=^://)(?:[^/?#]+|[^/?#:\[]*:(?!\d*[/?#])[^@]*)(?=@)"  # the second: a password with a / in it
_SIGNED = r"(?i)(?:^|&)[\w.-]*(?:sig|token|key|secret|credential|pass|auth)[\w.-]*="
_TOKEN = r"[\w%+-]{20}"  # under any name. In a bucket, what follows a ? may be the rest of a glob

_GAP = r"(?:\s|--[^\n]*+|/\*.*?\*/)++"
_SECRET_STATEMENT = (
    rf"(?is)(?:\bCREATE{_GAP}(?:(?:OR|REPLACE|TEMP|TEMPORARY|PERSISTENT){_GAP})*SECRET\b"
    r"|[(,]\s*(?:KEY_ID|SECRET|SESSION_TOKEN)\s+')(.*?(?:\)\s*;|\Z))"
)
_NO_SECRETS = (
    *("IF", "NOT", "EXISTS", "TYPE", "S3", "GCS", "PROVIDER", "CONFIG", "CREDENTIAL_CHAIN", "SCOPE", "TRUE"),
    *("FALSE", "KEY_ID", "SECRET", "SESSION_TOKEN", "REGION", "ENDPOINT", "URL_STYLE", "USE_SSL", "PROFILE"),
)


def redacted(text: str) -> str:
    """With `***` for each URL's user and password, and for a query string that looks signed."""
    return _in_urls(text, lambda _: "***")


def masked_sql(text: str) -> str:
    """With a star for each character of a credential, so that positions in the text still hold."""

    def masked_word(word: re.Match[str]) -> str:
        return word[0] if word[0].upper() in _NO_SECRETS else _stars(word[0])

    def masked_statement(found: re.Match[str]) -> str:
        return text[found.start() : found.start(1)] + re.sub(r"[^\s(),;']+", masked_word, found[1])

    return _in_urls(re.sub(_SECRET_STATEMENT, masked_statement, text), _stars)


def _in_urls(text: str, hide: Callable[[str], str]) -> str:
    def hidden(url: re.Match[str]) -> str:
        place, mark, query = re.sub(_LOGIN, lambda login: hide(login[0]), url[2], count=1).partition("?")
        is_signed = re.search(_SIGNED, query) or (url[1] and re.search(_TOKEN, query))
        return (url[1] or "") + place + mark + (hide(query) if is_signed else query)

    return re.sub(_URL, hidden, text) if "://" in text else text


def _stars(text: str) -> str:
    return "*" * len(text)
