"""Metrics: their formulas, and the rows that count."""
