"""What our recipes add to the paper's training: Muon, more schedules and a balanced loss."""
