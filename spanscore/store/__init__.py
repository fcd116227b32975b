"""Model folders and recipe files: how they are written, read and checked. May import `model` and below."""
