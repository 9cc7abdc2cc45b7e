{# Making and changing tables and views, where dbt's default SQL does not serve. #}

{# Temporary tables are in a catalog of their own, where a bare name finds them. #}
{% macro oncedb__make_temp_relation(base_relation, suffix) %}
  {% set bare = {'database': none, 'schema': none, 'identifier': base_relation.identifier ~ suffix} %}
  {{ return(base_relation.incorporate(path=bare)) }}
{% endmacro %}

{# Constraints cannot be declared together with AS, so a table under a contract is filled afterwards. #}
{% macro oncedb__create_table_as(temporary, relation, sql) -%}
  {% if config.get('contract').enforced and not temporary %}
    {{ config.get('sql_header') or '' }}
    {{ get_assert_columns_equivalent(sql) }}
    create table {{ relation.render() }} {{ get_table_columns_and_constraints() }};
    insert into {{ relation.render() }} ({{ get_select_subquery(sql) }});
  {% else %}
    {{ default__create_table_as(temporary, relation, sql) }}
  {% endif %}
{%- endmacro %}

{# Callers do not all know what the relation is, so the database is asked. #}
{% macro oncedb__rename_relation(from_relation, to_relation) %}
  {% set views %}
    select count(*) from information_schema.views
    where {{ oncedb_is_named('table_schema', from_relation.schema) }}
      and {{ oncedb_is_named('table_name', from_relation.identifier) }}
  {% endset %}
  {% set kind = 'view' if execute and run_query(views)[0][0] else 'table' %}
  {% call statement('rename_relation') %}
    alter {{ kind }} {{ from_relation.render() }}
    rename to {{ adapter.quote_as_configured(to_relation.identifier, 'identifier') }}
  {% endcall %}
{% endmacro %}

{% macro oncedb__alter_column_type(relation, column_name, new_column_type) %}
  {% call statement('alter_column_type') %}
    alter table {{ relation.render() }} alter column {{ adapter.quote(column_name) }} type {{ new_column_type }}
  {% endcall %}
{% endmacro %}

{% macro oncedb__alter_relation_add_remove_columns(relation, add_columns, remove_columns) %}
  {% for column in add_columns or [] %}
    {% do run_query('alter table ' ~ relation.render() ~ ' add column ' ~ column.quoted ~ ' ' ~ column.data_type) %}
  {% endfor %}
  {% for column in remove_columns or [] %}
    {% do run_query('alter table ' ~ relation.render() ~ ' drop column ' ~ column.quoted) %}
  {% endfor %}
{% endmacro %}

{% macro oncedb__load_csv_rows(model, agate_table) %}
  {% set sql -%}
    insert into {{ this.render() }} ({{ get_seed_column_quoted_csv(model, agate_table.column_names) }})
    values ({{ (['?'] * agate_table.column_names | length) | join(', ') }})
  {%- endset %}
  {{ return(adapter.insert_rows(sql, agate_table)) }}
{% endmacro %}

{% macro oncedb__get_binding_char() %}
  {{ return('?') }}
{% endmacro %}

{% macro oncedb__alter_relation_comment(relation, comment) %}
  comment on {{ 'table' if relation.is_table else 'view' }} {{ relation.render() }} is {{ oncedb_text(comment) }}
{% endmacro %}

{% macro oncedb__alter_column_comment(relation, columns) %}
  {% for name, column in columns.items() %}
    comment on column {{ relation.render() }}.{{ adapter.quote(name) }} is {{ oncedb_text(column.description) }};
  {% endfor %}
{% endmacro %}

{% macro oncedb__apply_grants(relation, grant_config, should_revoke=True) %}
  {% if grant_config %}
    {{ exceptions.raise_compiler_error('OnceDB has no users, so it cannot apply `grants`') }}
  {% endif %}
{% endmacro %}
