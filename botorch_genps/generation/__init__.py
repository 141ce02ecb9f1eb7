"""A prior and a function of X give candidates."""
