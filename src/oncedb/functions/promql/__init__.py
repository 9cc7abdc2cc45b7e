"""What PromQL's plans compute with. The names start with `promql.`, and are no part of SQL."""
