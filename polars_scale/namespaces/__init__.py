"""The methods that users call: thin, typed, and documented once."""
