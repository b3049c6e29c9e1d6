"""The envs that parlkit registers."""
