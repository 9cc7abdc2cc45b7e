{# dbt's macros for portable SQL, where the default is not OnceDB's. #}

{% macro oncedb__current_timestamp() -%}
  now()
{%- endmacro %}

{% macro oncedb__snapshot_get_time() -%}
  now()::timestamp
{%- endmacro %}

{% macro oncedb__snapshot_string_as_time(timestamp) -%}
  {{ oncedb_text(timestamp) }}::timestamp
{%- endmacro %}

{% macro oncedb__date(year, month, day) -%}
  make_date({{ year }}, {{ month }}, {{ day }})
{%- endmacro %}

{% macro oncedb__dateadd(datepart, interval, from_date_or_timestamp) -%}
  ({{ from_date_or_timestamp | trim }}{{ '::timestamp' if modules.re.fullmatch("'[^']*'", from_date_or_timestamp | trim) }}
    + ({{ interval }}) * interval '1 {{ datepart }}')
{%- endmacro %}

{# dbt counts the starts of weeks that are passed, and its weeks start on Sunday. #}
{% macro oncedb__datediff(first_date, second_date, datepart) -%}
  {% if datepart | lower == 'week' -%}
    (date_diff('day', date_trunc('week', ({{ first_date }})::date + 1), date_trunc('week', ({{ second_date }})::date + 1)) // 7)
  {%- else -%}
    date_diff('{{ datepart }}', ({{ first_date }})::timestamp, ({{ second_date }})::timestamp)
  {%- endif %}
{%- endmacro %}

{% macro oncedb__listagg(measure, delimiter_text, order_by_clause, limit_num) -%}
  {% if limit_num -%}
    array_to_string(
      (list({{ measure }} {{ order_by_clause or '' }}) filter (where {{ measure }} is not null))[:{{ limit_num }}],
      {{ delimiter_text }}
    )
  {%- else -%}
    string_agg({{ measure }}, {{ delimiter_text }} {{ order_by_clause or '' }})
  {%- endif %}
{%- endmacro %}

{% macro oncedb__safe_cast(field, type) -%}
  try_cast({{ field }} as {{ type }})
{%- endmacro %}
