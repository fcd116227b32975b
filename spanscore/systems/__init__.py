"""Whatever `-m` names: a model folder of ours, a transformers classifier, or a user's script."""
