"""Where dbt looks for `type: oncedb`."""

from oncedb.adapters.dbt import Plugin as Plugin
