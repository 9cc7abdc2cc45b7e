{# What the database holds. Names are compared as SQL compares them, whatever their case. #}

{% macro oncedb_text(value) -%}
  '{{ value | replace("'", "''") }}'
{%- endmacro %}

{% macro oncedb_is_named(column, name) -%}
  lower({{ column }}) = lower({{ oncedb_text(name) }})
{%- endmacro %}

{% macro oncedb__list_schemas(database) %}
  {{ return(run_query('select schema_name from information_schema.schemata where catalog_name = current_database()')) }}
{% endmacro %}

{% macro oncedb__check_schema_exists(information_schema, schema) %}
  {% set sql %}
    select count(*) from information_schema.schemata
    where catalog_name = current_database() and {{ oncedb_is_named('schema_name', schema) }}
  {% endset %}
  {{ return(run_query(sql)) }}
{% endmacro %}

{# A materialized view is listed as a view, which it is for DROP and ALTER too. #}
{% macro oncedb__list_relations_without_caching(schema_relation) %}
  {% set sql %}
    select table_catalog, table_name, table_schema, if(table_type = 'VIEW', 'view', 'table')
    from information_schema.tables
    where {{ oncedb_is_named('table_catalog', schema_relation.database or target.database) }}
      and {{ oncedb_is_named('table_schema', schema_relation.schema) }}
  {% endset %}
  {{ return(run_query(sql)) }}
{% endmacro %}

{% macro oncedb__get_columns_in_relation(relation) %}
  {% set sql %}
    select column_name, data_type, character_maximum_length, numeric_precision, numeric_scale
    from information_schema.columns
    where {{ oncedb_is_named('table_name', relation.identifier) }}
    {% if relation.schema %}
      and {{ oncedb_is_named('table_catalog', relation.database or target.database) }}
      and {{ oncedb_is_named('table_schema', relation.schema) }}
    {% else %}
      and table_catalog = 'temp'
    {% endif %}
    order by ordinal_position
  {% endset %}
  {{ return(sql_convert_columns_in_relation(run_query(sql))) }}
{% endmacro %}

{% macro oncedb__get_catalog(information_schema, schemas) %}
  {% set sql %}
    with relations as (
      select database_name, schema_name, table_name, 'BASE TABLE' as kind, comment from duckdb_tables()
      union all
      select database_name, schema_name, view_name, 'VIEW', comment from duckdb_views()
    )
    select
      database_name as table_database, schema_name as table_schema, table_name, kind as table_type,
      relations.comment as table_comment, null as table_owner,
      column_name, column_index, data_type as column_type, c.comment as column_comment
    from relations join duckdb_columns() as c using (database_name, schema_name, table_name)
    where false {% for schema in schemas %} or {{ oncedb_is_named('schema_name', schema) }} {% endfor %}
    order by table_schema, table_name, column_index
  {% endset %}
  {{ return(run_query(sql)) }}
{% endmacro %}
