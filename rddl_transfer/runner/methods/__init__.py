"""What each method changes in the training loop."""
