"""The training loop, its step, checkpoints and runs. May import the rest of the engine."""
