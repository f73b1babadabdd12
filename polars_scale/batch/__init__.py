"""Data that need not fit in memory: sources, passes over partitions, and safe writes."""
