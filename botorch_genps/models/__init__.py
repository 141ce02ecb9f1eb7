"""What has been measured: BoTorch models."""
