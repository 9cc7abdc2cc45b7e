"""Which of SQLAlchemy's tests apply, where that differs from its defaults."""

from sqlalchemy.testing import exclusions
from sqlalchemy.testing.requirements import SuiteRequirements

HAS = """
    aggregate_order_by array_type autocommit boolean_col_expressions comment_reflection
    comment_reflection_full_unicode create_or_replace_view create_table_as create_temp_table_as ctes
    ctes_with_values date_historic datetime_historic datetime_interval datetime_literals datetime_timezone
    delete_from except_ expression_server_defaults fetch_first fetch_no_order_by has_temp_table
    index_ddl_if_exists infinity_floats intersect isolation_level json_type mod_operator_as_percent_sign
    nullsordering order_by_label_with_expression percent_schema_names precision_numerics_enotation_small
    precision_numerics_many_significant_digits precision_numerics_retains_significant_digits regexp_match
    regexp_replace schema_create_delete server_defaults supports_bitwise_and supports_bitwise_not
    supports_bitwise_or supports_bitwise_shift supports_bitwise_xor supports_distinct_on table_ddl_if_exists
    table_value_constructor temp_table_names temporary_views timestamp_microseconds tuple_in unicode_ddl
    update_from uuid_data_type views window_functions window_range window_range_numeric
    legacy_unconditional_json_extract
"""


class Requirements(SuiteRequirements):
    @property
    def index_reflection(self):
        """Its tests give indexes in two schemas one name, and OnceDB has one of a name in a database."""
        return exclusions.closed()

    def get_isolation_levels(self, config):
        return {"default": "READ COMMITTED", "supported": ["READ COMMITTED", "SERIALIZABLE", "AUTOCOMMIT"]}


for name in HAS.split():
    setattr(Requirements, name, property(lambda _: exclusions.open()))
