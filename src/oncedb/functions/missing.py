"""The scalar functions that DuckDB has and OnceDB lacks, so that they are refused and not called unknown."""

_PREFIXES = ("__", "collate_", "icu_", "pg_", "st_", "variant_")
_NAMES = """
    !__postfix !~~ !~~* ->> <-> <=> @ age ago alias apply array_apply array_cosine_distance
    array_cosine_similarity array_cross_product array_distance array_dot_product array_filter array_grade_up
    array_inner_product array_negative_dot_product array_negative_inner_product array_reduce array_resize
    array_to_json array_to_string_comma_default array_transform array_value array_zip assert_true bar base64
    bin binom bit_count bit_length bit_position bitstring bitstring_byte_comparable can_cast_implicitly
    cardinality cast_to_type col_description combine constant_or_null create_sort_key current_catalog
    current_connection_id current_database current_localtime current_localtimestamp current_query
    current_query_id current_role current_schema current_schemas current_setting current_transaction_id
    current_user currval damerau_levenshtein days_in_month decimal_division decode editdist3 element_at
    encode enum_code enum_first enum_last enum_range enum_range_boundary epoch_ns equi_width_bins error even
    factorial fdiv filter finalize fmod format formatreadabledecimalsize formatreadablesize format_bytes
    format_pg_type format_type from_base64 from_binary from_hex from_json from_json_strict gamma
    gen_random_uuid generate_subscripts geomean geometric_mean get_bit get_block_size get_current_time
    get_current_timestamp get_type getvariable grade_up hamming hash hex hive_partition_component
    ilike_escape in_search_path index_key inet_client_addr inet_client_port inet_server_addr inet_server_port
    invoke is_histogram_other_bin jaccard jaro_similarity jaro_winkler_similarity json json_array
    json_array_length json_contains json_copy_strftime_if_date json_copy_strftime_if_timestamp
    json_deep_merge json_deserialize_sql json_exists json_extract json_extract_path json_extract_path_text
    json_extract_string json_group_array json_group_object json_group_structure json_insert json_keys
    json_merge_patch json_merge_patch_diff json_normalize json_object json_pretty json_quote json_remove
    json_replace json_serialize_plan json_serialize_sql json_set json_strip_nulls json_structure
    json_transform json_transform_strict json_type json_valid json_value left_grapheme length_grapheme
    levenshtein lgamma like_escape list_apply list_approx_count_distinct list_bit_and list_bit_or
    list_bit_xor list_cosine_distance list_cosine_similarity list_distance list_dot_product list_entropy
    list_filter list_grade_up list_histogram list_inner_product list_kurtosis list_kurtosis_pop list_mad
    list_median list_mode list_negative_dot_product list_negative_inner_product list_product list_reduce
    list_resize list_sem list_skewness list_stddev_pop list_stddev_samp list_transform list_var_pop
    list_var_samp list_zip make_timestamp_ms make_timestamp_ns make_timestamptz make_type map map_concat
    map_contains map_contains_entry map_contains_value map_entries map_extract map_extract_value
    map_from_entries map_keys map_to_pg_oid map_type_id_to_pg_oid map_values md5_number md5_number_lower
    md5_number_upper mismatches nanosecond nextafter nextval nfc_normalize normalized_interval
    not_ilike_escape not_like_escape now obj_description overlay parse_dirname parse_dirpath
    parse_duckdb_log_message parse_filename parse_formatted_bytes parse_path path_join printf reduce
    regexp_escape regexp_extract_all regexp_split_to_array regexp_split_to_table remap_struct replace_type
    right_grapheme round_even roundbankers row_to_json session_user set_bit setseed setval shobj_description
    signbit sleep_ms split stats str_split str_split_regex string_split string_split_regex string_to_array
    strip_accents struct_contains struct_has struct_indexof struct_insert struct_position struct_update
    substring_grapheme switch timetz_byte_comparable timezone timezone_hour timezone_minute
    to_aggregate_state to_base to_base64 to_binary to_hex to_json transaction_timestamp txid_current unbin
    unhex union_extract union_tag union_value unpivot_list url_decode url_encode user uuid
    uuid_extract_timestamp uuid_extract_version uuidv4 uuidv7 vector_type version vertex_extract wavg
    weighted_avg write_log ~~ ~~* ~~~
"""
MISSING = frozenset(_NAMES.split())


def is_missing(name: str) -> bool:
    return name in MISSING or name.startswith(_PREFIXES) or (name[:4], name[-10:]) == ("has_", "_privilege")
