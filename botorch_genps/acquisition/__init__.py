"""What is worth trying: posterior draws and confidence bounds, as functions of X."""
