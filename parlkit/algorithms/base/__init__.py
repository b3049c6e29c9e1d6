"""What the algorithms share: base classes, value normalisation, statistics and checkpoints."""
