"""Regression metrics: their formulas, and the rows that count."""
