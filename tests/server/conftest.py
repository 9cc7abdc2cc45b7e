import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import oncedb

pytest.register_assert_rewrite("servers")

from servers import running  # noqa: E402

SHOP = """
CREATE TABLE customer (id INTEGER PRIMARY KEY, name VARCHAR NOT NULL UNIQUE, city VARCHAR DEFAULT 'Cork');
CREATE TABLE sale (
    id BIGINT PRIMARY KEY, customer INTEGER REFERENCES customer (id), price DECIMAL(9, 2), day DATE
);
CREATE INDEX sale_day ON sale (day);
CREATE VIEW takings AS SELECT customer, sum(price) AS total FROM sale GROUP BY customer;
CREATE SCHEMA archive;
CREATE TABLE archive.old (note VARCHAR);
INSERT INTO archive.old VALUES ('kept');
INSERT INTO customer VALUES (1, 'O''Brien', 'Cork'), (2, 'Zoë', NULL), (3, 'back\\slash', 'Oslo');
INSERT INTO sale SELECT i, 1 + i % 3, i / 4, DATE '2024-01-01' + (i % 7)::INTEGER FROM range(1000) t(i);
"""
METRICS = "".join(
    [
        *(f'requests{{job="api",code="200"}} {n * 60} {n * 60}\n' for n in range(11)),
        *(f'requests{{job="api",code="500"}} {n * 6} {n * 60}\n' for n in range(11)),
        *(f'requests{{job="web",value="a\\"b"}} {n * 30} {n * 60}\n' for n in range(11)),
        'late{zone="é"} 0.5 5000.25\n# EOF\n',
    ]
)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A database that no test changes."""
    path = tmp_path_factory.mktemp("served") / "shop.oncedb"
    with oncedb.connect(path) as db:
        db.sql(SHOP)
        db.load_metrics(METRICS)
    return path


@pytest.fixture
def own_shop(shop, tmp_path):
    return shutil.copytree(shop, tmp_path / shop.name)


@pytest.fixture(scope="module")
def server(shop):
    """With `--no-password`, and every other default."""
    with running(shop) as started:
        yield started


@pytest.fixture
def writable(own_shop):
    with running(own_shop, allow_writes=True) as started:
        yield started


@pytest.fixture
def client(server):
    with server.connect() as connection:
        yield connection


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(16)
    yield pool
    pool.shutdown(wait=False)


@pytest.fixture
def users(tmp_path):
    path = tmp_path / "users.toml"
    path.write_text('[ann]\npassword = "a-secret"\n[bob]\npassword = "b-secret"\nwrites = true\n')
    return str(path)
