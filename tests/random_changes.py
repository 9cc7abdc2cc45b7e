"""A random life of a small shop's database, on OnceDB and DuckDB side by side."""

import random

import duckdb
import pytest

import oncedb
from oncedb.engine.runner import Runner
from oncedb.engine.settings import Settings
from oncedb.session.opening import open_database
from oncedb.session.verification import check_database
from oracle import Pair, uses_link

# `item.owner` has an enforced key. `item.code` and `sale.item` are learned, so they can have orphans.
SCHEMA = """
    CREATE TABLE owner (id INTEGER PRIMARY KEY, code VARCHAR, score INTEGER);
    CREATE TABLE item (
        id BIGINT PRIMARY KEY, owner INT REFERENCES owner (id), code VARCHAR, price DECIMAL(9, 2) DEFAULT 5
    );
    CREATE TABLE sale (item BIGINT, day INTEGER NOT NULL, amount INTEGER) {partitioned};
    INSERT INTO owner SELECT i, 'c' || i, i % 7 FROM range(40) t(i);
    INSERT INTO item SELECT i, i // 8, 'c' || (i * 7 % 45), i * 1.25 FROM range(200) t(i);
    INSERT INTO sale SELECT i // 5, i % 4, i % 13 FROM range(900) t(i)
"""
INDEXES = "CREATE INDEX by_amount ON sale (amount); CREATE INDEX by_code ON item (code)"
SCRATCH = "CREATE TEMP TABLE scratch AS SELECT 1 AS k, 1 AS n"
QUERIES = (
    "SELECT count(*), count(owner), min(id), max(id), sum(price) FROM item",
    "SELECT count(*) FROM sale",
    "SELECT o.id, o.code, count(*), sum(i.price) FROM item i JOIN owner o ON i.owner = o.id GROUP BY ALL",
    "SELECT i.id, o.score FROM item i LEFT JOIN owner o ON i.code = o.code",
    "SELECT i.id, i.price, sum(amount) FROM sale s JOIN item i ON s.item = i.id GROUP BY ALL",
    "SELECT s.item, count(i.id), count(*) FROM sale s LEFT JOIN item i ON s.item = i.id GROUP BY ALL",
    "SELECT day, amount FROM sale s JOIN item i ON s.item = i.id JOIN owner o ON i.owner = o.id"
    " WHERE o.score = 3",
    "SELECT id FROM item i WHERE EXISTS (FROM sale s WHERE s.item = i.id AND amount > 9) AND price < 40",
    "SELECT id FROM owner o WHERE NOT EXISTS (FROM item i WHERE i.owner = o.id)",
    "SELECT count(*) FROM sale WHERE item NOT IN (SELECT id FROM item)",
    "SELECT count(*) FROM sale s ANTI JOIN item i ON s.item = i.id",
    "SELECT count(*), count(s.day), count(i.id) FROM sale s FULL JOIN item i ON s.item = i.id",
    "SELECT a.day, count(*) FROM sale a JOIN sale b USING (item, day) GROUP BY ALL",
    "FROM sale WHERE amount = 5",
    "SELECT id FROM item WHERE code = 'c7'",
    "SELECT day, count(DISTINCT item) FROM sale WHERE day IN (1, 2) GROUP BY day",
    "SELECT id, price FROM item ORDER BY price DESC, id LIMIT 3",
    "FROM scratch",
)


class Life:
    def __init__(self, path, duck, seed):
        self.path, self.duck, self.random = path, duck, random.Random(seed)
        self.db, self.onlooker = oncedb.connect(path), oncedb.connect(path)
        self.log, self.linked, self.in_transaction, self.extra = [], 0, False, None
        partitioned = self.random.choice(["", "", "PARTITIONED BY (day)", "PARTITIONED BY (item)"])
        self.db.sql(f"{SCHEMA.format(partitioned=partitioned)}; {INDEXES}; {SCRATCH}")
        duck.execute(f"{SCHEMA.format(partitioned='')}; {SCRATCH}")
        self.queries = self.random.sample(QUERIES, 7)
        for query in self.queries * 2:
            self.db.sql(query)

    def live(self, steps):
        actions = {
            self.write: 20,
            self.query: 9,
            self.look_on: 3,
            self.transact: 4,
            self.alter: 2,
            self.reopen: 1,
        }
        try:
            for action in self.random.choices(list(actions), list(actions.values()), k=steps):
                action()
            self.reopen()
        except BaseException as error:
            error.add_note(";\n".join(self.log))
            raise
        finally:
            self.db.close()
            self.onlooker.close()

    def run(self, sql):
        """Both must give the same answer, or both refuse. That ends a transaction."""
        self.log.append(sql)
        try:
            expected = self.duck.execute(sql).fetchall()
        except duckdb.ConstraintException:
            with pytest.raises(oncedb.ConstraintError):
                self.db.sql(sql)
            if self.in_transaction:
                self.in_transaction = False
                self.run("ROLLBACK")
        else:
            assert sorted(self.db.sql(sql).fetchall(), key=repr) == sorted(expected, key=repr)

    def write(self):
        number, choice = self.random.randrange, self.random.choice
        owner, item, few = number(60), number(260), number(1, 12)
        code, day, amount = choice([f"'c{number(60)}'"] * 5 + ["NULL"]), number(5), number(13)
        some = f"% {number(5, 40)} = {number(5)}"
        [(last,)] = self.duck.execute("SELECT coalesce(max(id), 0) FROM item").fetchall()
        sale = "INSERT INTO sale (item, day, amount)"
        statements = [
            f"INSERT INTO owner VALUES ({owner}, 'c{owner}', {day})",
            f"INSERT INTO owner VALUES ({owner}, {code}, 3) ON CONFLICT DO UPDATE SET score = score + 1",
            f"INSERT INTO item (id, owner, code) VALUES ({item}, {choice([owner, 'NULL'])}, {code})",
            f"INSERT INTO item VALUES ({last + 1}, 24, 'c1', 2) RETURNING *",
            f"INSERT OR IGNORE INTO item SELECT {item} + i // 2, 24, {code}, 1 FROM range({few}) t(i)",
            f"INSERT OR REPLACE INTO item (id, code) SELECT {item} + i, {code} FROM range({few}) t(i)",
            f"INSERT INTO item SELECT {item} + i, NULL, {code}, i FROM range({few}) t(i)"
            " ON CONFLICT (id) DO UPDATE SET price = excluded.price WHERE item.price > 30 RETURNING *",
            f"{sale} VALUES ({last}, {day}, {amount})",
            f"{sale} SELECT {item} + i // 3, {day}, i % 13 FROM range({choice([few, 300])}) t(i)",
            f"{sale} VALUES ({choice([item, 'NULL', 10**10])}, {choice([day, day, 'NULL'])}, NULL)",
            f"UPDATE owner SET score = score * 300 % 1009 WHERE id {some}",
            f"UPDATE owner SET code = {code} WHERE id = {owner}",
            f"UPDATE item SET price = DEFAULT, code = {code} WHERE id {some} RETURNING id",
            f"UPDATE item SET owner = {owner} WHERE id = {item}",
            f"UPDATE item SET id = {number(260)} WHERE id = {item}",
            f"UPDATE sale SET day = {day}, amount = amount + 1 WHERE item {some}",
            f"UPDATE sale SET item = item + 1 WHERE amount = {amount}",
            f"UPDATE sale s SET amount = o.score FROM item i JOIN owner o ON i.owner = o.id"
            f" WHERE s.item = i.id AND i.id {some}",
            f"UPDATE item SET price = (SELECT count(*) FROM sale WHERE sale.item = item.id) WHERE id {some}",
            f"DELETE FROM item WHERE id {some} RETURNING *",
            f"DELETE FROM item WHERE id = {item}",
            f"DELETE FROM item WHERE owner = {owner}",
            f"DELETE FROM sale WHERE item {some} OR (amount = {amount} AND day = {day})",
            f"DELETE FROM sale USING item WHERE sale.item = item.id AND item.code = {code}",
            "DELETE FROM sale WHERE NOT EXISTS (FROM item WHERE id = sale.item)",
            choice(["TRUNCATE sale", *[f"DELETE FROM scratch WHERE k = {day}"] * 5]),
            f"INSERT INTO scratch VALUES ({day}, {amount})",
            "UPDATE scratch SET n = n + k",
            choice(["VACUUM", "VACUUM sale", "VACUUM item"]),
        ]
        if not self.in_transaction:  # within one, DuckDB still counts the children that it has deleted
            statements += [f"DELETE FROM owner WHERE id = {owner}"] * 2
            statements += [f"UPDATE owner SET id = id + {few} WHERE id = {owner}"]
        self.run(choice(statements))

    def query(self):
        for sql in self.random.sample(self.queries, 2):
            self.log.append(sql)
            Pair(self.db, self.duck).check(sql)
        self.linked += uses_link(self.db, sql)

    def look_on(self):
        """Another connection, which shares the link cache, runs a batch on the last commit."""
        queries = [sql for sql in self.random.sample(self.queries, 3) if "scratch" not in sql]
        self.log.append(f"-- another connection: {queries}")
        with self.duck.cursor() as committed:
            for sql, result in zip(queries, self.onlooker.batch(queries), strict=True):
                expected = committed.execute(sql).fetchall()
                assert sorted(result.fetchall(), key=repr) == sorted(expected, key=repr), sql

    def transact(self):
        self.run(self.random.choice(["COMMIT", "ROLLBACK"]) if self.in_transaction else "BEGIN")
        self.in_transaction = not self.in_transaction

    def alter(self):
        if self.in_transaction:  # DuckDB cannot commit some mixtures of ALTER and other changes
            return
        if self.extra is None:
            self.extra = "note"
            self.run("ALTER TABLE sale ADD note VARCHAR DEFAULT 'n'")
        elif self.extra == "note":
            self.extra = "remark"
            self.run("ALTER TABLE sale RENAME note TO remark")
            self.run("ALTER TABLE sale ALTER remark TYPE BIGINT USING amount * 2")
            self.run("ALTER TABLE sale ALTER remark SET DEFAULT 4")
        else:
            self.extra = None
            self.run("ALTER TABLE sale DROP remark")

    def reopen(self):
        self.log.append("-- reopen")
        self.db.close()
        if self.in_transaction:
            self.duck.rollback()
        self.in_transaction, self.db = False, oncedb.connect(self.path)
        both = Pair(self.db, self.duck)
        self.duck.execute("DROP TABLE scratch")
        both.execute(SCRATCH)
        for table in ("owner", "item", "sale"):
            both.check(f"FROM {table}")
        self.db.sql("FROM oncedb_links()")
        report = check_database(open_database(self.path, read_only=True), Runner(Settings()))
        assert not report.problems and not report.leftovers, report
