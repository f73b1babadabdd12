"""Between Polars and NumPy: columns as arrays, and kernels as expressions."""
