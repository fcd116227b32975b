"""Files, archives, text, locks and progress. Imports only `errors` of the engine."""
