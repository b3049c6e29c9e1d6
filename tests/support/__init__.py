"""What the tests share. This file imports nothing, so that a process for one of the envs starts without Paddle."""
