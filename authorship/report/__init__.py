"""The results of `detect`, for a terminal and as a page."""
