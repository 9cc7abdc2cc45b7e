"""The rows of the scoreboard."""

NAMES = (
    "tpch",
    "tpcds",
    "unseen",
    "first",
    "exploring",
    "startup",
    "brushing",
    "parquet",
    "parquet-once",
    "text",
    "h2o",
    "clickbench",
    "micro",
    "advent",
    "live",
    "brushing-large",
    "grafana",
)
