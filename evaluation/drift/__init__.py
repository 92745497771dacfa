"""How rows differ from those that a model was trained on. It needs no labels."""
