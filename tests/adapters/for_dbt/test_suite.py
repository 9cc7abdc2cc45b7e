"""dbt's own tests for adapters, from the package dbt-tests-adapter."""

import os
from importlib import import_module

import pytest
from dbt.tests.adapter.basic import expected_catalog, test_docs_generate
from dbt.tests.adapter.constraints import test_constraints
from dbt.tests.adapter.incremental import test_incremental_microbatch

# By module, the classes that run as they are.
UNCHANGED = {
    "aliases.test_aliases": "BaseAliases BaseAliasErrors BaseSameAliasDifferentSchemas",
    "basic.test_adapter_methods": "BaseAdapterMethod",
    "basic.test_base": "BaseSimpleMaterializations",
    "basic.test_empty": "BaseEmpty",
    "basic.test_ephemeral": "BaseEphemeral",
    "basic.test_generic_tests": "BaseGenericTests",
    "basic.test_incremental": "BaseIncremental BaseIncrementalNotSchemaChange BaseIncrementalBadStrategy",
    "basic.test_singular_tests": "BaseSingularTests",
    "basic.test_singular_tests_ephemeral": "BaseSingularTestsEphemeral",
    "basic.test_snapshot_check_cols": "BaseSnapshotCheckCols",
    "basic.test_snapshot_timestamp": "BaseSnapshotTimestamp",
    "basic.test_table_materialization": "BaseTableMaterialization",
    "basic.test_validate_connection": "BaseValidateConnection",
    "caching.test_caching": "BaseCachingLowercaseModel BaseCachingUppercaseModel",
    "concurrency.test_concurrency": "BaseConcurrency",
    "constraints.test_constraints": "BaseIncrementalForeignKeyConstraint",
    "dbt_show.test_dbt_show": "BaseShowLimit BaseShowSqlHeader",
    "empty.test_empty": "BaseTestEmpty BaseTestEmptyInlineSourceRef",
    "hooks.test_model_hooks": "BasePrePostModelHooksOnSeeds BasePrePostModelHooksOnSnapshots",
    "incremental.test_incremental_merge_exclude_columns": "BaseMergeExcludeColumns",
    "incremental.test_incremental_on_schema_change": "BaseIncrementalOnSchemaChange",
    "incremental.test_incremental_predicates": "BaseIncrementalPredicates",
    "incremental.test_incremental_unique_id": "BaseIncrementalUniqueKey",
    "persist_docs.test_persist_docs": "BasePersistDocs BasePersistDocsCommentOnQuotedColumn",
    "query_comment.test_query_comment": "BaseQueryComments",
    "relations.test_changing_relation_type": "BaseChangeRelationTypeValidator",
    "relations.test_dropping_schema_named": "BaseDropSchemaNamed",
    "simple_copy.test_simple_copy": "EmptyModelsArentRunBase",
    "simple_seed.test_seed": "BaseSeedParsing BaseTestEmptySeed BaseSeedWithUniqueDelimiter",
    "simple_snapshot.test_snapshot": "BaseSimpleSnapshot BaseSnapshotCheck",
    "simple_snapshot.test_various_configs": "BaseSnapshotDbtValidToCurrent BaseSnapshotMultiUniqueKey",
    "simple_snapshot.new_record_timestamp_mode": "BaseSnapshotNewRecordTimestampMode",
    "store_test_failures_tests.test_store_test_failures": "BaseStoreTestFailures",
    "unit_testing.test_case_insensitivity": "BaseUnitTestCaseInsensivity",
    "unit_testing.test_types": "BaseUnitTestingTypes",
    "utils.test_any_value": "BaseAnyValue",
    "utils.test_array_append": "BaseArrayAppend",
    "utils.test_array_concat": "BaseArrayConcat",
    "utils.test_array_construct": "BaseArrayConstruct",
    "utils.test_cast_bool_to_text": "BaseCastBoolToText",
    "utils.test_concat": "BaseConcat",
    "utils.test_current_timestamp": "BaseCurrentTimestampAware",
    "utils.test_date": "BaseDate",
    "utils.test_date_spine": "BaseDateSpine",
    "utils.test_date_trunc": "BaseDateTrunc",
    "utils.test_dateadd": "BaseDateAdd",
    "utils.test_datediff": "BaseDateDiff",
    "utils.test_hash": "BaseHash",
    "utils.test_last_day": "BaseLastDay",
    "utils.test_listagg": "BaseListagg",
    "utils.test_position": "BasePosition",
    "utils.test_right": "BaseRight",
    "utils.test_safe_cast": "BaseSafeCast",
    "utils.test_split_part": "BaseSplitPart",
    "utils.test_validate_sql": "BaseValidateSqlMethod",
}
# Each class parses a project anew, which takes seconds, so only these run unless CASES=all.
SAMPLE = """
    BaseSimpleMaterializations BaseGenericTests BaseIncremental BaseSnapshotTimestamp BaseMergeExcludeColumns
    BaseIncrementalPredicates BasePersistDocs BaseUnitTestCaseInsensivity BaseCachingUppercaseModel
    BaseDateAdd BaseDateDiff BaseListagg
"""

for module, names in UNCHANGED.items():
    for name in names.split():
        if os.environ.get("CASES") != "all" and name not in SAMPLE.split():
            continue
        base = getattr(import_module(f"dbt.tests.adapter.{module}"), name)
        globals()[f"Test{name}"] = type(f"Test{name}", (base,), {})


class TestDocs(test_docs_generate.BaseDocsGenerate):
    @pytest.fixture(scope="class")
    def expected_catalog(self, project):
        types = {"id_type": "INTEGER", "text_type": "VARCHAR", "time_type": "TIMESTAMP"}
        kinds = {"view_type": "VIEW", "table_type": "BASE TABLE"}
        stats = expected_catalog.no_stats()
        return expected_catalog.base_expected_catalog(project, role=None, model_stats=stats, **types, **kinds)


class TestBrokenContract(test_constraints.BaseConstraintsRollback):
    @pytest.fixture(scope="class")
    def expected_error_messages(self):
        return ["NOT NULL constraint failed"]


class TestMicrobatch(test_incremental_microbatch.BaseMicrobatch):
    """Its timestamps end in `-0`, which neither OnceDB nor DuckDB reads."""

    @pytest.fixture(scope="class")
    def input_model_sql(self):
        return test_incremental_microbatch._input_model_sql.replace("-0'", "'")

    @pytest.fixture(scope="class")
    def insert_two_rows_sql(self, project):
        return f"insert into {project.test_schema}.input_model values (4, '2020-01-04'), (5, '2020-01-05')"
