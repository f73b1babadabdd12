"""Work on each partition of a source, on this machine or on an executor."""
