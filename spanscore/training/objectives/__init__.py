"""Training objectives, one a file. Losses are sums, so that passes and processes add up."""
