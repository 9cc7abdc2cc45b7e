"""Forges one thing in a database for each seed, then checks it, queries it and writes to it.

Any answer will do, and any error but an InternalError. It is a program so that a crash is seen as one.
"""

import faulthandler
import json
import os
import random
import sys
from contextlib import suppress
from pathlib import Path

import forgery
import small_database

import oncedb
from oncedb.datatypes.types import Kind
from oncedb.storage import compressing, encoding

MORE = """
CREATE TABLE mixed AS SELECT
    i // 10 AS parent_id, nullif(i, 3)::DECIMAL(20, 2) AS wide, i / 3 AS x, i % 2 = 0 AS yes,
    [i, NULL] AS list, {a: 'é' || i % 3} AS struct, INTERVAL (i) DAY AS span,
    DATE '2024-01-01' + i::INTEGER AS day
FROM range(2000) r(i);
CREATE TABLE prose AS SELECT nullif(repeat('pêche melba ', i % 9), '') || i AS words FROM range(2000) r(i);
CREATE INDEX by_name ON parent (name);
DELETE FROM mixed WHERE parent_id % 3 = 0;
UPDATE prose SET words = nullif(length(words) % 2, 0) WHERE words LIKE '%77';
UPDATE child SET tag = nullif('tag 2', tag), parent_id = 3 WHERE n = 11
"""
STATEMENTS = (
    *small_database.QUERIES,
    "SELECT rowid, * FROM mixed",
    "FROM prose",
    "SELECT max(upper(words)) FROM prose WHERE words LIKE '%melba 1%'",
    "INSERT INTO prose FROM prose",
    "SELECT yes, struct, max(wide), sum(x), min(span), max(day::VARCHAR) FROM mixed GROUP BY ALL",
    "SELECT unnest(list), struct.a FROM mixed",
    "SELECT tag, count(*), max(length(tag)) FROM child GROUP BY ALL",
    "SELECT n, count(*) FROM child GROUP BY ALL",
    "SELECT substring(name, 3, 4), upper(name) FROM parent WHERE name = 'pêche 7'",
    "SELECT name, x FROM mixed LEFT JOIN parent ON parent_id = id",
    "SELECT count(*) FROM parent a JOIN parent b USING (id) JOIN child ON n = a.id",
    "SELECT region, count(*) FROM shop.sale GROUP BY ALL",
    "SELECT a.n, b.tag FROM child a JOIN (FROM child LIMIT 50) b USING (parent_id, n)",
    "SELECT count(*), max(x) FROM child LEFT JOIN mixed USING (parent_id)",
    "SELECT parent_id, max(tag) FROM child GROUP BY ALL",
    "SELECT * FROM parent WHERE EXISTS (FROM child WHERE parent_id = id AND n > 5) AND id < 3",
    "FROM tags",
    "FROM information_schema.columns",
    "FROM oncedb_links()",
    "INSERT INTO parent (id) VALUES (300)",
    "INSERT INTO child VALUES (1, 'new', 7)",
    "DELETE FROM parent WHERE id = 200",
    small_database.FEW_PARENTS,  # which extends the link
    "UPDATE child SET tag = 'x' WHERE n = 3",
    "VACUUM",
)
TYPES = [[kind.name, 38, 5] for kind in Kind]
ODD = (
    None,
    True,
    False,
    -1,
    0,
    1,
    2,
    4,
    8,
    16,
    300,
    2**31,
    2**64,
    0.5,
    "",
    "../x",
    "text",
    "coded",
    "compressed",
    [],
    [[]],
    [0, 0],
    {},
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def scramble(rng, data):
    for _ in range(rng.choice((1, 1, 2, 30))):
        data[rng.choice((0, -1, rng.randrange(len(data))))] = rng.choice((0, 1, 2, 3, 127, 128, 255))


def forge(rng, path):
    """Returns what it did."""
    if (roll := rng.random()) < 0.15:
        with forgery.link_file(path, role := rng.choice(("parents", "children"))) as (facts, arrays):
            if facts and rng.random() < 0.5:
                facts[rng.choice(sorted(facts))] = rng.choice((0, 1, 5000))
            scramble(rng, rng.choice(arrays))
        return f"the {role} of a link, with {facts}"
    with forgery.manifest(path) as raw:
        every = list(places(raw))
        if roll < 0.4:
            extent = rng.choice([owner for owner, key in every if key == "file"])
            with forgery.array(path, extent) as data:
                scramble(rng, data)
            return f"the bytes of {extent}"
        if roll < 0.6:
            return make_false_claim(rng, rng.choice(raw["tables"]), rng.choice(raw["tables"]))
        if roll < 0.8:
            column = rng.choice([owner for owner, key in every if key == "encoding"])
            column["type"] = rng.choice(TYPES + [owner[key] for owner, key in every if key == "type"])
            return f"the type of {column}"
        owner, key = rng.choice([(o, k) for o, k in every if k not in ("blocks", "tail", "file", "length")])
        alike = [other[key] for other, same in every if same == key and other[key] != owner[key]]
        old, new = owner[key], rng.choice(alike if alike and rng.random() < 0.5 else ODD)
        owner[key] = json.loads(json.dumps(new))
        return f"{key!r} from {old!r:.100} to {new!r:.100}"


def make_false_claim(rng, table, other):
    field, others = (rng.randrange(len(each["fields"])) for each in (table, other))
    reference = {"fields": [field], "parent": other["name"], "parent_fields": [others], "enforced": True}
    claims = {"primary_key": [field], "partitioned_by": [field], "foreign_keys": [reference]}
    name = rng.choice(sorted(claims))
    table[name] = claims[name]
    return f"the {name} of {table['name']} to {claims[name]}"


def use(path):
    """Returns the bugs that it met."""
    bugs = []
    with suppress(oncedb.FileError):
        small_database.problems(path)
        db = oncedb.connect(path)
        for statement in STATEMENTS:
            try:
                db.sql(statement).to_arrow()
            except oncedb.InternalError as error:
                bugs.append(f"{statement}: {error.message}")
            except oncedb.Error:
                pass
    return bugs


def main(folder, seeds):
    faulthandler.enable()
    os.fsync = lambda descriptor: None
    pristine = small_database.make(folder / "pristine")
    compressing._LEAST_BYTES, encoding._FLAGS_AS_BITS = 10_000, 1000
    small_database.with_thresholds(oncedb.connect(pristine).sql, MORE)
    bugs = []
    for seed in seeds:
        path = small_database.copy(pristine, folder / "forged")
        print(done := f"seed {seed}: {forge(random.Random(seed), path)}", flush=True)
        bugs += [f"{done}\n  {bug}" for bug in use(path)]
    sys.exit("\n".join(bugs) or 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), range(*map(int, sys.argv[2].split(":"))))
