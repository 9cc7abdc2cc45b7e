"""Families of related queries between random changes, against DuckDB."""

import random
import time
from collections import Counter

import pytest
from summarized import SHOP, in_another_process, listed

import oncedb
import thresholds
from oracle import Pair

SOURCES = (  # with the keys and the conditions that each adds
    ("sale", [], []),
    (
        "sale JOIN store ON store = id",
        ["kind", "floors"],
        ["floors >= {small}", "kind IS DISTINCT FROM 'kind {small}'"],
    ),
    ("sale LEFT JOIN store ON store = id", ["kind"], ["coalesce(floors, 9) > {small}"]),
    ("store, sale, region WHERE id = store AND r = region", ["zone", "kind"], ["r IN ({small}, 5)"]),
    (
        "sale JOIN store ON store = id LEFT JOIN region ON r = region AND r > 1",
        ["zone"],
        ["region <> {small}"],
    ),
    ("sale JOIN (SELECT id, floors FROM store) ON store = id JOIN store s ON s.id = qty", ["s.kind"], []),
    (
        "sale JOIN (SELECT store AS s, bonus FROM '{folder}/*.parquet') ON store = s",
        ["bonus"],
        ["bonus > {small}"],
    ),
)
KEYS = (
    "tag",
    "store % 3",
    "month(day)",
    "date_trunc('week', day)",
    "moment::DATE",
    "qty > 40",
    "floor(weight / 5)",
)
CONDITIONS = (
    "day >= DATE '2024-0{month}-01'",
    "day <= DATE '2024-0{month}-1{small}'",
    "moment < TIMESTAMP '2024-04-0{month}'",
    "weight < {small}.25",
    "(tag = 'tag {small}' OR qty IS NULL)",
    "NOT store BETWEEN {small} AND 2{small}",
)
AGGREGATES = (
    *(
        "count(*)",
        "count(qty)",
        "sum(qty)",
        "avg(price)",
        "sum(weight)",
        "min(price)",
        "max(tag)",
        "max(weight)",
    ),
    *("bit_xor(qty)", "bool_or(qty > 95)", "var_pop(qty)", "count(DISTINCT tag)", "median(store)"),
    "sum(price) FILTER (qty < 3)",
)
CHANGES = (
    "INSERT INTO sale SELECT * REPLACE (n + 10000 AS n, qty * {small} AS qty) FROM sale WHERE n % 97 = {n}",
    "INSERT INTO sale (n, store, tag, qty) VALUES (-{n}, 4{small}, 'new {n}', NULL), ({n}, NULL, NULL, 1)",
    "INSERT INTO store (id, region, kind, floors) VALUES (4{small}, {small} + 3, 'kind {n}', 1)",
    "INSERT INTO store (id, region, kind, floors) SELECT max(id) + 100, 1, NULL, 1 FROM store",
    "DELETE FROM sale WHERE n % 97 = {n}",
    "DELETE FROM sale WHERE price = (SELECT min(price) FROM sale) OR tag LIKE 'new%'",
    "DELETE FROM store WHERE id = {n}",
    "INSERT OR REPLACE INTO region VALUES ({small} + 3, 'zone {n}')",
    "UPDATE sale SET qty = qty + 1, weight = NULL WHERE n % 97 = {n}",
    "UPDATE sale SET store = {small}, tag = 'tag 1' WHERE n % 97 = {n}",
    "UPDATE sale SET spare = {n} WHERE n < 9",
    "UPDATE store SET kind = 'kind {small}', region = {small} WHERE id % 10 = {small}",
    "UPDATE store SET id = id + 1 WHERE id = {n}",
    "UPDATE region SET zone = 'zone {n}' WHERE r = {small}",
)


class Dashboard:
    def __init__(self, seed, folder, duck):
        self.rng, self.folder, self.path = random.Random(seed), folder, folder / "shop.oncedb"
        self.both, self.files, self.seen = Pair(oncedb.connect(self.path), duck), 0, {}
        self.both.execute(SHOP)
        self.add_file()
        source, keys, conditions = SOURCES[seed % len(SOURCES)]
        self.source = source + (" AND " if "WHERE" in source else " WHERE ")
        self.conditions = self.rng.sample([*CONDITIONS, *conditions * 2], 2)
        self.tiles = [
            (self.rng.sample([*KEYS, *keys * 2], self.rng.randrange(3)), self.rng.sample(AGGREGATES, 3))
            for _ in range(3)
        ]
        views = self.query(*self.tiles[0]), self.filled(f"SELECT n, qty, tag FROM {self.source} n % 9 = 0")
        for name, query in zip(("groups_v", "rows_v"), views, strict=True):
            self.both.db.sql(f"CREATE MATERIALIZED VIEW {name} AS {query}")
            duck.execute(f"CREATE VIEW {name} AS {query}")

    def filled(self, text):
        rng = self.rng
        return text.format(
            small=rng.randrange(5), month=rng.randint(1, 4), n=rng.randrange(45), folder=self.folder
        )

    def query(self, keys, aggregates):
        conditions = " AND ".join(each for each in self.conditions if self.rng.random() < 0.9) or "true"
        return self.filled(
            f"SELECT {', '.join([*keys, *aggregates])} FROM {self.source} {conditions} GROUP BY ALL"
        )

    def look(self):
        for tile in self.rng.sample(self.tiles, self.rng.randint(2, 3)):
            self.both.check(self.query(*tile))
        self.both.check(f"FROM {self.rng.choice(['groups_v', 'rows_v'])}")
        for name, origin, uses, extensions in listed(self.both.db, "name, origin, uses, extensions"):
            figures = Counter(
                {(origin.split()[0], "read"): uses, (origin.split()[0], "extended"): extensions}
            )
            self.seen[name] = self.seen.get(name, Counter()) | figures

    def change(self):
        for _ in range(self.rng.choice([1, 1, 2, 4])):
            self.both.execute(self.filled(self.rng.choice(CHANGES)))

    def add_file(self):
        self.files += 1
        rows = f"SELECT i * {self.files} AS store, i % 4 AS bonus FROM range(9) r(i)"
        self.both.duck.execute(f"COPY ({rows}) TO '{self.folder}/{self.files}.parquet'")
        time.sleep(0.03)  # until a later change would have another time

    def transaction(self):
        self.both.execute("BEGIN")
        self.change()
        self.look()
        self.both.execute(self.rng.choice(["ROLLBACK", "ROLLBACK", "COMMIT"]))

    def vacuum(self):
        self.both.db.sql("VACUUM")

    def alter(self):
        added = "ALTER TABLE store ADD COLUMN extra INT; ALTER TABLE store DROP COLUMN extra"
        renamed = ";".join(
            f"ALTER TABLE sale RENAME {it}" for it in ("qty TO q", "spare TO qty", "q TO spare")
        )
        self.both.execute(self.rng.choice([added, renamed]))

    def reopen(self):
        self.both.db.close()
        self.both.db = None
        self.both.db = oncedb.connect(self.path)

    def elsewhere(self):
        self.both.duck.execute(change := self.filled(self.rng.choice(CHANGES)))
        query = self.query(*self.rng.choice(self.tiles))
        in_another_process(self.path, change, query, query)


def run(seed, folder, duck, steps):
    it = Dashboard(seed, folder, duck)
    rare = [it.add_file, it.transaction, it.vacuum, it.alter, it.reopen, it.elsewhere]
    actions = rare + [it.change] * (steps - len(rare))
    it.rng.shuffle(actions)
    for action in (it.look, *actions):
        action()
        it.look()
    it.both.db.close()
    seen = sum(it.seen.values(), Counter())
    assert all(seen[origin, what] for origin in ("learned", "view") for what in ("read", "extended")), seen


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 8))
def test_a_dashboard(seed, tmp_path, duck, monkeypatch):
    thresholds.move(monkeypatch, ("usual", "eager", "sparse")[seed % 3])
    run(seed, tmp_path, duck, 24)
