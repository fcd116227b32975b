"""An offline Kaggle submission. May import the task's commands."""
