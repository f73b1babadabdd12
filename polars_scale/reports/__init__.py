"""Tables for people: the reports of metrics, and the profile of columns."""
