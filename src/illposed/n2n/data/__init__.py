"""Where training pairs and test images come from: photographs, MRI slices, bursts and renders."""
