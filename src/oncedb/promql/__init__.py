"""PromQL: from text to a plan, and from users' tables and OpenMetrics text to samples."""
