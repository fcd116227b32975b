"""The procedures behind the commands that every task has. Each takes a `Task`, and reads from top to bottom."""
