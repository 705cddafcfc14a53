"""What a generator's training and a repair share: a run of so many steps that leaves weights."""
