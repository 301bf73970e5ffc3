"""Running a trained model on an image of any size, type and number of channels."""
