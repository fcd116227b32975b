"""Labelled documents in PAN's layout, made from texts by known authors."""
