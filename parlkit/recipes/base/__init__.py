"""What every recipe is made from."""
