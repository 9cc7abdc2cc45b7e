{#
  Kept rows belong to the view's query, so replacing a view by the same query keeps them. Each run can
  therefore state the model anew, which takes up any edit, and REFRESH works only on what has changed.
  That comes after the commit: no rows are kept for a transaction that may yet be undone.
#}
{% materialization materialized_view, adapter='oncedb' %}
  {% set existing = load_cached_relation(this) %}
  {% set view = this.incorporate(type='view') %}

  {{ run_hooks(pre_hooks, inside_transaction=False) }}
  {{ run_hooks(pre_hooks, inside_transaction=True) }}
  {% call statement('main') %}
    {{ config.get('sql_header') or '' }}
    {% if config.get('contract').enforced %} {{ get_assert_columns_equivalent(sql) }} {% endif %}
    {% if existing and existing.is_table %} drop table {{ existing.render() }}; {% endif %}
    create or replace materialized view {{ view.render() }} as (
      {{ sql }}
    )
  {% endcall %}
  {% do apply_grants(view, config.get('grants'), should_revoke=False) %}
  {% do persist_docs(view, model) %}
  {{ run_hooks(post_hooks, inside_transaction=True) }}
  {% do adapter.commit() %}
  {% if existing %} {% do adapter.cache_dropped(existing) %} {% endif %}

  {% do run_query('refresh materialized view ' ~ view.render()) %}
  {{ run_hooks(post_hooks, inside_transaction=False) }}
  {{ return({'relations': [view]}) }}
{% endmaterialization %}
