"""What a valid design looks like: generative models of a table."""
