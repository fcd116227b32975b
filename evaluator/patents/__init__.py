"""The patent task's tables, and its truth joined with scores. Imports neither `pan` nor `report`."""
