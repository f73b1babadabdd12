"""Regression metrics: their formulas, the rows that count, and the report."""
