"""NumPy only: arrays in, arrays out."""
