"""PromQL: from text to a plan."""
