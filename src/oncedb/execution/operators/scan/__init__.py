"""Reading tables and series, and skipping what cannot pass the conditions."""
