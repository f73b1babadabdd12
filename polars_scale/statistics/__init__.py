"""What scalers and metrics learn from data, and each way of supplying it."""
