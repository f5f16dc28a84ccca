"""The only inference path: every command, evaluation and training included, counts through it."""
