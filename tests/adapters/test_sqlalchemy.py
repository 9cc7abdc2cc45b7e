"""What SQLAlchemy's suite does not ask: the ORM, transactions, URLs, pandas and jupysql."""

import datetime as dt
import json

import pandas as pd
import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql

import oncedb


@pytest.fixture
def engine():
    engine = sa.create_engine("oncedb:///shop.oncedb")
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER)")
    yield engine
    engine.dispose()


def rows(connection, sql):
    return connection.exec_driver_sql(sql).all()


def test_the_orm_stores_related_objects(engine):
    class Base(orm.DeclarativeBase):
        pass

    class Fruit(Base):
        __tablename__ = "fruit"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        name: orm.Mapped[str] = orm.mapped_column(unique=True)
        crates = orm.relationship("Crate", cascade="all, delete")

    class Crate(Base):
        __tablename__ = "crate"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        fruit: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey("fruit.id"))
        kg: orm.Mapped[float]

    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        fig, kiwi = (
            Fruit(name="fig", crates=[Crate(kg=0.1), Crate(kg=2)]),
            Fruit(name="kiwi", crates=[Crate(kg=3)]),
        )
        session.add_all([fig, kiwi])
        session.commit()
        fig.name = "dried fig"
        session.delete(kiwi)
        session.commit()
        query = sa.select(Fruit.name, Crate.kg).join(Fruit.crates).order_by(Crate.id)
        assert session.execute(query).all() == [("dried fig", 0.1), ("dried fig", 2)]
    reflected = sa.MetaData()
    reflected.reflect(engine)
    reflected.drop_all(engine)
    assert sa.inspect(engine).get_sequence_names() == sa.inspect(engine).get_table_names() == []


def test_keys_checks_and_indexes_are_reflected(engine):
    with engine.begin() as connection:
        connection.exec_driver_sql("""
            CREATE SCHEMA "a.b";
            CREATE TABLE "a.b".parent (x INT, "y, z" INT, t INT REFERENCES main.t (id), UNIQUE (x, "y, z"));
            CREATE TABLE child (
                a INT CHECK (a > 0), "b) c" INT, FOREIGN KEY (a, "b) c") REFERENCES "a.b".parent (x, "y, z")
            );
            CREATE UNIQUE INDEX i ON child ("b) c", a)
        """)
    inspector = sa.inspect(engine)
    [key] = inspector.get_foreign_keys("CHILD")
    assert list(key.values())[1:5] == [["a", "b) c"], "a.b", "parent", ["x", "y, z"]]
    assert inspector.get_foreign_keys("parent", "a.b")[0]["referred_schema"] == "main"
    assert inspector.get_unique_constraints("parent", "a.b") == [
        {"name": None, "column_names": ["x", "y, z"]}
    ]
    assert inspector.get_check_constraints("child") == [{"name": None, "sqltext": "a > 0"}]
    assert inspector.get_indexes("child") == [{"name": "i", "column_names": ["b) c", "a"], "unique": True}]


def test_any_type_survives_reflection(engine):
    types = (
        "HUGEINT",
        "DECIMAL(9,2)[][]",
        "STRUCT(a INTEGER)[]",
        "FLOAT[3]",
        "ENUM('a', 'b')",
        "FLOAT",
        "INTERVAL",
    )
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE TABLE a ({', '.join(f'c{i} {t}' for i, t in enumerate(types))})")
        sa.Table("a", sa.MetaData(), autoload_with=connection).to_metadata(sa.MetaData(), name="b").create(
            connection
        )
        assert rows(connection, "DESCRIBE b") == rows(connection, "DESCRIBE a")


def test_a_counter_follows_its_identity_and_goes_with_a_table_of_any_name(engine):
    odd = "a'b\"c%d?e\\f :g"
    key = sa.Column(odd, sa.Integer, sa.Identity(start=100, increment=5), primary_key=True)
    table = sa.Table(odd, sa.MetaData(), key)
    with engine.begin() as connection:
        table.create(connection)
        assert [connection.execute(table.insert()).inserted_primary_key[0] for _ in range(2)] == [100, 105]
        sa.Table(odd, sa.MetaData(), autoload_with=connection).drop(connection)
    assert sa.inspect(engine).get_sequence_names() == []


def test_integers_divide_exactly(engine):
    with engine.connect() as connection:
        quotients = sa.select(sa.literal(2**62 + 3) // 2, sa.literal(7.5) // 2)
        assert connection.execute(quotients).one() == (2**61 + 1, 3)


@pytest.mark.parametrize("key", ['a"."b', "a\\b", "it's", "*"])
@pytest.mark.parametrize("inline", [False, True])
def test_a_json_key_stays_text(engine, key, inline):
    document = sa.cast(sa.literal(json.dumps({"a": {"b": 0}, key: [1, 2]})), sa.JSON)
    query = sa.select(document[key], document[key, 1], document[key][0])
    with engine.connect() as connection:
        if inline:
            text = str(query.compile(engine, compile_kwargs={"literal_binds": True}))
            assert list(map(json.loads, rows(connection, text)[0])) == [[1, 2], 2, 1]
        else:
            assert connection.execute(query).one() == ([1, 2], 2, 1)


def test_on_conflict(engine):
    table = sa.Table("t", sa.MetaData(), autoload_with=engine)
    insert = postgresql.insert(table).values(id=1, n=5)
    add = insert.on_conflict_do_update(index_elements=["id"], set_={"n": table.c.n + insert.excluded.n})
    with engine.begin() as connection:
        connection.execute(add)
        connection.execute(add)
        assert rows(connection, "FROM t") == [(1, 10)]


def test_a_transaction_reads_commits_until_it_writes(engine):
    with engine.connect() as first:
        first.exec_driver_sql("CREATE TEMP TABLE before AS FROM t")
        with engine.begin() as second:
            second.exec_driver_sql("INSERT INTO t VALUES (1, 1)")
            assert rows(first, "FROM t") == []
        assert rows(first, "FROM t") == [(1, 1)]
        with engine.begin() as second:
            second.exec_driver_sql("UPDATE t SET n = n + 1")
        assert rows(first, "UPDATE t SET n = n + 1 RETURNING n") == [(3,)]
        first.rollback()
        assert rows(first, "FROM t") == [(1, 2)] and not sa.inspect(first).has_table("before")


def test_a_serializable_transaction_reads_one_snapshot(engine):
    with engine.connect().execution_options(isolation_level="SERIALIZABLE") as first:
        assert rows(first, "FROM t") == []
        with engine.begin() as second:
            second.exec_driver_sql("INSERT INTO t VALUES (1, 1)")
        assert rows(first, "FROM t") == []
        with pytest.raises(sa.exc.OperationalError, match="another connection has committed"):
            first.exec_driver_sql("INSERT INTO t VALUES (2, 2)")


def test_an_error_never_loses_changes_silently(engine):
    with engine.connect() as connection:
        with pytest.raises(sa.exc.ProgrammingError):
            rows(connection, "FROM nowhere")
        connection.exec_driver_sql("INSERT INTO t VALUES (1, 1)")
        with pytest.raises(sa.exc.IntegrityError):
            connection.exec_driver_sql("INSERT INTO t VALUES (1, 2)")
        with pytest.raises(sa.exc.OperationalError, match="aborted"):
            rows(connection, "FROM t")
        with pytest.raises(sa.exc.OperationalError, match="nothing was committed"):
            connection.commit()


def test_urls(engine):
    with sa.create_engine("oncedb:///shop.oncedb?read_only=true&timezone=Asia/Tokyo").connect() as connection:
        assert rows(connection, "SELECT hour(TIMESTAMPTZ '2024-01-01 00:00:00Z')") == [(9,)]
        assert isinstance(connection.connection.driver_connection, oncedb.Connection)
        with pytest.raises(sa.exc.DBAPIError, match="read-only"):
            connection.exec_driver_sql("INSERT INTO t VALUES (1, 1)")
    with pytest.raises(sa.exc.ArgumentError, match="names a folder"):
        sa.create_engine("oncedb://shop.oncedb")


def test_pandas_gets_back_what_it_stored(engine):
    moments = pd.to_datetime([dt.datetime(2024, 2, 29, 1, 2, 3, 4), None])
    frame = pd.DataFrame(
        {"n": [1, 2**62], "x %": [0.1, None], "at": ["it's :a ?", None], "ok": [True, False], "when": moments}
    ).assign(zoned=moments.tz_localize("UTC"))
    assert frame.to_sql("f", engine, index=False) == 2
    frame.to_sql("f", engine, if_exists="replace")
    frame.to_sql("f", engine, if_exists="append", method="multi")
    stored = pd.read_sql_table("f", engine, index_col="index").rename_axis(None)
    pd.testing.assert_frame_equal(stored, pd.concat([frame, frame]))


def test_jupysql():
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    shell.user_ns["fruit"] = pd.DataFrame({"name": ["fig", "kiwi"], "kg": [5, 1]})
    shell.run_line_magic("load_ext", "sql")
    for line in "oncedb:///shop.oncedb", "--persist fruit --no-index", "INSERT INTO fruit VALUES ('plum', 9)":
        shell.run_line_magic("sql", line)
    shell.run_cell_magic("sql", "--save heavy --no-execute", "SELECT * FROM fruit WHERE kg > 2")
    result = shell.run_line_magic("sql", "SELECT name FROM heavy ORDER BY kg")
    assert result.DataFrame()["name"].tolist() == ["fig", "plum"]
    assert "fruit" in str(shell.run_line_magic("sqlcmd", "tables"))
    with oncedb.connect("shop.oncedb") as db:
        assert db.execute("SELECT count(*) FROM fruit").fetchall() == [(3,)]
