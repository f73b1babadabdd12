"""A module for each file format. `registry` tells which one a file has."""
