"""Real noisy exposures, with no clean image in training, validation or test."""
