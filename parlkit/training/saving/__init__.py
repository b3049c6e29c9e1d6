"""What a run keeps on the disk: its folder, its config, its checkpoints and its exports."""
