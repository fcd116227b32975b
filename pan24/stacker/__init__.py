"""The last stage: reads a whole document, and weighs the pair model against stylometry and topics."""
