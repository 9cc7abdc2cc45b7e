"""The handshake, on mysql-mimic's challenge and response."""

from __future__ import annotations

import secrets
from contextlib import suppress
from typing import NamedTuple

from mysql_mimic import packets
from mysql_mimic.auth import IdentityProvider, NativePasswordAuthPlugin, User
from mysql_mimic.charset import CharacterSet, Collation
from mysql_mimic.connection import Connection
from mysql_mimic.control import Control
from mysql_mimic.session import BaseSession
from mysql_mimic.types import Capabilities, ServerStatus

from oncedb.server.accounts import Account, Accounts
from oncedb.server.mysql.errors import Breach, Code
from oncedb.server.mysql.variables import VERSION
from oncedb.server.mysql.wire import Fields, Wire
from oncedb.server.service import Service

_CAPABILITIES = (
    Capabilities.CLIENT_LONG_PASSWORD
    | Capabilities.CLIENT_FOUND_ROWS
    | Capabilities.CLIENT_LONG_FLAG
    | Capabilities.CLIENT_CONNECT_WITH_DB
    | Capabilities.CLIENT_PROTOCOL_41
    | Capabilities.CLIENT_TRANSACTIONS
    | Capabilities.CLIENT_SECURE_CONNECTION
    | Capabilities.CLIENT_MULTI_STATEMENTS
    | Capabilities.CLIENT_MULTI_RESULTS
    | Capabilities.CLIENT_PS_MULTI_RESULTS
    | Capabilities.CLIENT_PLUGIN_AUTH
    | Capabilities.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA
)
_PLUGIN: str = NativePasswordAuthPlugin.name


class Admission(NamedTuple):
    account: Account
    database: str  # empty for the default
    charset: str


class _Identities(IdentityProvider):  # type: ignore[misc]
    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts

    async def get_user(self, username: str) -> User:
        """An unknown name is refused as a wrong password is, so that names cannot be found out."""
        password = self._accounts[username].password if username in self._accounts else secrets.token_hex()
        return User(username, password and NativePasswordAuthPlugin.create_auth_string(password), _PLUGIN)


class Login(Connection):  # type: ignore[misc]
    """mysql-mimic's own connection goes on to take commands after a refusal. This one says who got in."""

    server_charset = CharacterSet.utf8mb4

    def __init__(self, wire: Wire, service: Service, id: int) -> None:
        identities = _Identities(service.accounts)
        super().__init__(wire, BaseSession(), Control(), identities, _CAPABILITIES, service.tls)
        self._wire, self._accounts, self._id = wire, service.accounts, id
        self.capabilities = Capabilities.CLIENT_PROTOCOL_41

    async def handshake(self) -> Admission | None:
        """A refusal has been sent. The acceptance has not, since the database may be unknown."""
        self.handshake_auth_data, _ = await NativePasswordAuthPlugin().start()
        self.handshake_auth_plugin = _PLUGIN
        greeting = packets.make_handshake_v10(
            *(self.server_capabilities, self.server_charset, VERSION, self._id, self.handshake_auth_data),
            *(ServerStatus.SERVER_STATUS_AUTOCOMMIT, _PLUGIN),
        )
        if self.ssl:
            if not Fields(await self._wire.greet_before_tls(greeting)).integer(4) & Capabilities.CLIENT_SSL:
                raise Breach(Code.INSECURE, "this server takes only connections with TLS")
            await self._wire.start_tls(self.ssl)
        else:
            await self._wire.write(greeting)
        fields = Fields(await self._wire.read())
        self.capabilities = self.server_capabilities & fields.integer(4) | Capabilities.CLIENT_PROTOCOL_41
        _, collation, _ = fields.take(4), fields.integer(1), fields.take(23)
        name = _text(fields)
        is_long = Capabilities.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA in self.capabilities
        proof = fields.counted() if is_long else fields.take(fields.integer(1))
        database = _text(fields) if Capabilities.CLIENT_CONNECT_WITH_DB in self.capabilities else ""
        return await self._admit(name, proof, database, collation, fields)

    async def change_user(self, fields: Fields) -> Admission | None:
        name, proof, database = _text(fields), fields.take(fields.integer(1)), _text(fields)
        return await self._admit(name, proof, database, fields.integer(2) if fields else 0, fields)

    async def _admit(
        self, name: str, proof: bytes, database: str, collation: int, rest: Fields
    ) -> Admission | None:
        plugin = _text(rest) if rest and Capabilities.CLIENT_PLUGIN_AUTH in self.capabilities else _PLUGIN
        self.session.username, self.stream = None, _WithoutOk(self._wire)
        await self.authenticate(name, proof, plugin, {})
        if self.session.username is None:
            return None
        charset = "utf8mb4"
        with suppress(ValueError, KeyError):  # a collation that is newer than mysql-mimic
            charset = Collation(collation).charset.name
        return Admission(self._accounts[name], database, charset)


class _WithoutOk:
    def __init__(self, wire: Wire) -> None:
        self._wire, self.read = wire, wire.read

    async def write(self, payload: bytes) -> None:
        if payload[0]:
            await self._wire.write(payload)


def _text(fields: Fields) -> str:
    return fields.terminated().decode(errors="replace")
