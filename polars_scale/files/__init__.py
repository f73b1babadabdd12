"""Files: finding them, settling their layout, reading them and writing them safely."""
