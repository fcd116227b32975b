"""Our speed beside sentence-transformers and the transformers Trainer. docs/speed.md has the results."""
