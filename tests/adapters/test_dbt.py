"""What dbt's suite does not ask: threads, readers, materialized views and the profile."""

import subprocess
import sys
from pathlib import Path

import pytest
from dbt.cli.main import dbtRunner

import oncedb

SOURCES = "sources: [{name: shop, schema: main, tables: [{name: sale}]}]"


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def dbt(command, succeeds=True):
    outcome = dbtRunner().invoke(command.split())
    assert outcome.success == succeeds, outcome.exception
    return outcome


def rows(sql):
    with oncedb.connect("shop.oncedb") as db:
        return db.execute(sql).fetchall()


@pytest.fixture(autouse=True)
def project(documented, in_an_empty_folder):
    profile, model = documented["dbt"]
    write("profiles.yml", profile.text)
    write("dbt_project.yml", "{name: shop, profile: shop}")
    write("models/sources.yml", SOURCES)
    write("models/takings.sql", model.text)
    rows("CREATE TABLE sale AS SELECT i % 2 AS store, 1 AS price FROM range(100000) r(i)")


def test_a_materialized_view_works_only_on_what_has_changed():
    def run():
        subprocess.run([Path(sys.executable).with_name("dbt"), "--quiet", "run"], check=True)
        return {file: file.stat().st_mtime_ns for file in Path("shop.oncedb/summaries").glob("*.summary")}

    write("models/sales.sql", "from {{ source('shop', 'sale') }}")
    model = Path("models/takings.sql")
    model.write_text(model.read_text().replace("source('shop', 'sale')", "ref('sales')"))
    kept = run()
    assert len(kept) == 1 and run() == kept
    rows("INSERT INTO sale VALUES (1, 5)")
    assert rows("FROM takings ORDER BY store") == [(0, 50000), (1, 50005)]


def test_a_materialized_view_follows_edits_and_changes_of_kind():
    dbt("run")
    assert rows("FROM takings ORDER BY store") == [(0, 50000), (1, 50000)]
    for number, kind in enumerate(["materialized_view", "table", "materialized_view", "incremental"], 2):
        write(
            "models/takings.sql",
            f"{{{{ config(materialized='{kind}') }}}} select {number} * count(*) from sale",
        )
        dbt("run")
        assert rows("FROM takings") == [(number * 100000,)]
        assert rows("SHOW TABLES") == [("sale",), ("takings",)]


def test_threads_take_turns_and_a_failure_undoes_only_its_model():
    for number in range(12):
        settings = "materialized='incremental', pre_hook='select count(*) from sale'"
        write(f"models/m{number}.sql", f"{{{{ config({settings}) }}}} select count(*) as n from sale")
    dbt("run --threads 8")
    write("models/m0.sql", "{{ config(materialized='incremental', post_hook='from nowhere') }} select 1 as n")
    dbt("run --threads 8", succeeds=False)
    assert [len(rows(f"FROM m{number}")) for number in range(12)] == [1] + [2] * 11


def test_another_process_reads_while_a_model_is_written(monkeypatch):
    from oncedb.adapters.driver import Driver

    def commit_after_a_look(driver, commit=Driver.commit):
        if driver._transactions.is_writing:
            query = [
                sys.executable,
                "-m",
                "oncedb",
                "query",
                "--db",
                "shop.oncedb",
                "--format",
                "csv",
                "FROM one",
            ]
            seen.append(subprocess.run(query, check=True, capture_output=True, text=True).stdout)
        commit(driver)

    write("models/one.sql", "{{ config(materialized='table') }} select 1 as n")
    dbt("run --select one")
    write("models/one.sql", "{{ config(materialized='table') }} select 2 as n")
    seen = []
    monkeypatch.setattr(Driver, "commit", commit_after_a_look)
    dbt("run --select one")
    assert seen == ["n\n1\n"] and rows("FROM one") == [(2,)]


def test_seeds_keep_their_values_and_hooks_may_commit():
    write("seeds/wide.csv", "small,big,part,text,day\n1,9007199254740993,0.5,it's ?,2024-02-29\n,,,,\n")
    write(
        "dbt_project.yml",
        "{name: shop, profile: shop, seeds: {+post-hook: {sql: vacuum, transaction: false}}}",
    )
    dbt("seed")
    assert rows("SELECT small, big, part, text, day::VARCHAR FROM wide ORDER BY ALL") == [
        (1, 9007199254740993, 0.5, "it's ?", "2024-02-29"),
        (None,) * 5,
    ]


def test_batches_keep_every_row_in_any_time_zone():
    write("profiles.yml", Path("profiles.yml").read_text() + "      settings: {timezone: America/New_York}\n")
    write(
        "models/hours.sql",
        """{{ config(event_time='t') }}
        select timestamp '2020-01-01' + to_hours(i) as t from range(72) r(i)""",
    )
    settings = "incremental_strategy='microbatch', event_time='t', batch_size='day', begin='2020-01-01'"
    write(
        "models/batched.sql",
        f"{{{{ config(materialized='incremental', {settings}) }}}} from {{{{ ref('hours') }}}}",
    )
    for start in "2020-01-01", "2020-01-02":
        dbt(f"run --select +batched --event-time-start {start} --event-time-end 2020-01-04")
        assert rows("SELECT count(*), count(DISTINCT t) FROM batched") == [(72, 72)]


def test_a_model_is_one_transaction_after_a_hook_has_committed():
    rows("CREATE TABLE kept AS SELECT 1 AS id, 5 AS n")
    write(
        "models/kept.sql",
        """{{ config(materialized='incremental', unique_key='id', pre_hook=before_begin('select 1')) }}
        {% call statement('begins_a_transaction') %} select 1 {% endcall %}
        select 1 as id, 'no number' as n""",
    )
    assert "no number" in dbt("run --select kept", succeeds=False).result[0].message
    assert rows("FROM kept") == [(1, 5)]


def test_a_read_only_target_tests_but_does_not_build():
    write("tests/positive.sql", "from sale where price < 0")
    write("profiles.yml", Path("profiles.yml").read_text() + "      read_only: true\n")
    assert len(dbt("test").result) == 1
    assert "read-only" in dbt("run", succeeds=False).result[0].message


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ("", "needs `path`"),
        ("path: shop.oncedb, database: other", 'is named "shop"'),
        ("path: shop.oncedb, settings: {thread: 1}", "thread"),
    ],
)
def test_a_wrong_profile_is_explained(target, complaint):
    write("profiles.yml", f"shop: {{target: dev, outputs: {{dev: {{type: oncedb, {target}}}}}}}")
    assert complaint in str(dbt("run", succeeds=False).exception)
