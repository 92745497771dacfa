"""Starting from another model, whose features and vocabularies may differ."""
