"""Formulas as graphs of a few operations, and a back end for each place where they run."""
