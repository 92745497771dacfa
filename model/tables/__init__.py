"""The tables of wide weights and embeddings."""
