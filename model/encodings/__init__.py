"""Target encodings: the label's rate for a value, as an input of the network."""
