"""Filter pushdown, and the rules that `push_filters` tries on its way down."""
