"""The functions that DuckDB has and OnceDB lacks, so that they are refused and not called unknown."""

_PREFIXES = ("__", "collate_", "icu_", "pg_", "st_", "variant_")
_NAMES = """
    !__postfix ago alias bitstring_byte_comparable can_cast_implicitly col_description combine combine_aggr
    create_sort_key current_catalog current_connection_id current_database current_date current_localtime
    current_localtimestamp current_query current_query_id current_role current_schema current_schemas
    current_setting current_transaction_id current_user currval decimal_division enum_range_boundary
    equi_width_bins finalize format_pg_type format_type generate_subscripts get_block_size get_current_time
    get_current_timestamp get_type getvariable hive_partition_component in_search_path index_key
    inet_client_addr inet_client_port inet_server_addr inet_server_port invoke is_histogram_other_bin
    json_copy_strftime_if_date json_copy_strftime_if_timestamp json_deserialize_sql json_merge_patch_diff
    json_serialize_plan json_serialize_sql list_bit_and list_bit_or list_bit_xor list_kurtosis
    list_kurtosis_pop list_skewness lttb make_type map_to_pg_oid map_type_id_to_pg_oid md5_number nextval
    now obj_description parse_duckdb_log_message parse_formatted_bytes regexp_split_to_table remap_struct
    replace_type session_user setseed setval shobj_description sleep_ms stats struct_contains struct_has
    struct_indexof struct_position sum_no_overflow switch timetz_byte_comparable to_aggregate_state today
    transaction_timestamp txid_current unpivot_list user vector_type version vertex_extract write_log
"""
MISSING = frozenset(_NAMES.split())


def is_missing(name: str) -> bool:
    return name in MISSING or name.startswith(_PREFIXES) or (name[:4], name[-10:]) == ("has_", "_privilege")
