"""The tool for real documents: where does the author change? Users reach it through `pan24`."""
