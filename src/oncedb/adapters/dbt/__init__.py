"""The dbt adapter. Most of it is the macros in `project`; what they leave out is dbt's default."""

from pathlib import Path

from dbt.adapters.base import AdapterPlugin

from oncedb.adapters.dbt.adapter import OnceDBAdapter
from oncedb.adapters.dbt.connections import OnceDBCredentials

Plugin = AdapterPlugin(
    adapter=OnceDBAdapter,
    credentials=OnceDBCredentials,
    include_path=str(Path(__file__).with_name("project")),
    project_name="dbt_oncedb",
)
