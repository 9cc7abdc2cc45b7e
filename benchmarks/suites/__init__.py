"""Further suites, which are not on the scoreboard."""

NAMES = (
    "cached",
    "loading",
    "memory",
    "distinct-queries",
    "summaries",
    "reuse",
    "dashboard",
    "replay",
    "promql",
    "changes",
    "storage",
    "endurance",
    "server",
    "cluster",
    "star",
    "partitions",
    "git",
    "point",
    "functions",
    "threads",
)
