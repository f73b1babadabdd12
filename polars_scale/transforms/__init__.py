"""Each scaler's one definition, and how it runs in a query or a trailing window."""
