"""A user's table as tensors: its columns, the rules its rows keep, and its geometry."""
