"""Tables for people: the report of metrics, and the profile of columns."""
