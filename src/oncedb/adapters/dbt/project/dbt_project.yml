name: dbt_oncedb
config-version: 2
macro-paths: ["macros"]
