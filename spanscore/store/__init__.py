"""Model folders: manifest, members, card, hub, bundles and audit. May import `model` and below."""
