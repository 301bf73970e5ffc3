"""Networks that turn images into features: finding, training and running them."""
