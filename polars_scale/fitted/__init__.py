"""Fit once, apply anywhere: steps, the fitted Scaler and its saved form."""
