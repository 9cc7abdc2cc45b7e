"""Sources, steps, sinks and actions, by operator. None imports another; `lowering` puts them together."""
