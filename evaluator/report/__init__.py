"""Tables, pages and the error analysis. May import both tasks' formats."""
