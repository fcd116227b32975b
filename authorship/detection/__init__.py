"""From a real document to its authors. Imports no model: it is given one's scores."""
