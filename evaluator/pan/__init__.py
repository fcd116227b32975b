"""PAN's formats, and its truth joined with solutions. Imports neither `patents` nor `report`."""
