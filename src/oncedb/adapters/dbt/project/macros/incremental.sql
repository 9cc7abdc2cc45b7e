{# The strategies of incremental models, other than those whose default SQL serves. #}

{% macro oncedb__get_incremental_default_sql(arg_dict) %}
  {{ return(get_incremental_delete_insert_sql(arg_dict)) }}
{% endmacro %}

{# A batch replaces the rows of its stretch of time. Its bounds take the column's type, as in dbt's filter of the input. #}
{% macro oncedb__get_incremental_microbatch_sql(arg_dict) %}
  delete from {{ arg_dict.target_relation }} as DBT_INTERNAL_DEST
  where {{ config.get('event_time') }} >= {{ oncedb_text(model.batch.event_time_start) }}
    and {{ config.get('event_time') }} < {{ oncedb_text(model.batch.event_time_end) }}
    {% for predicate in arg_dict.incremental_predicates or [] %} and ({{ predicate }}) {% endfor %};
  {{ get_incremental_append_sql(arg_dict) }}
{% endmacro %}
