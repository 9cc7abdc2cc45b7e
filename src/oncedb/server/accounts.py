"""Who may connect, and who may write."""

from __future__ import annotations

import hmac
import ipaddress
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import field

from oncedb.data_classes import dataclass
from oncedb.errors import FileError, InvalidInputError
from oncedb.server.options import ServerOptions

ROOT = "root"


@dataclass(frozen=True)
class Account:
    name: str
    password: str = field(repr=False)  # empty for none
    writes: bool = False

    def has_password(self, given: str) -> bool:
        return hmac.compare_digest(*(text.encode(errors="surrogatepass") for text in (given, self.password)))

    def oversees(self, other: Account) -> bool:
        """Whether it may see and stop the other's statements."""
        return self.name in (ROOT, other.name)


Accounts = Mapping[str, Account]


def read_accounts(options: ServerOptions) -> Accounts:
    """Root goes without a password only on loopback, and only while nobody else has one."""
    accounts = list(_users(options.users_file)) if options.users_file is not None else []
    if options.password == "":
        raise InvalidInputError("the password is empty")
    if options.password or not accounts:
        accounts.append(Account(ROOT, options.password or "", options.allow_writes))
    elif options.allow_writes:
        raise InvalidInputError(
            "--allow-writes is for root, which has no password and so cannot connect",
            hint="Give root a password, or give another user `writes = true`.",
        )
    if not is_loopback(options.host) and not all(account.password for account in accounts):
        raise InvalidInputError(
            f'will not listen on "{options.host}" without a password',
            hint="--no-password is for loopback only.",
        )
    return {account.name: account for account in accounts}


def is_loopback(host: str) -> bool:
    """No name is looked up, since the answer could change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _users(path: str) -> Iterator[Account]:
    try:
        with open(path, "rb") as file:
            users = tomllib.load(file)
    except (OSError, ValueError) as error:
        raise FileError(f'cannot read the users in "{path}": {error}') from None
    if not users:
        raise InvalidInputError(f'there is no user in "{path}"')
    for name, user in users.items():
        place = f'the user "{name}" in "{path}"'
        if name == ROOT or ":" in name or not name:
            raise InvalidInputError(f"{place} needs another name: not root, and without a colon")
        if not isinstance(user, dict) or not isinstance(user.get("password"), str) or not user["password"]:
            raise InvalidInputError(f"{place} needs a password, as text")
        if user.keys() - {"password", "writes"} or not isinstance(user.get("writes", False), bool):
            raise InvalidInputError(f"{place} can only have a password, and `writes = true` or `false`")
        yield Account(name, user["password"], user.get("writes", False))
