"""The Estimator's ways of hashing and counting. Only a model with feature columns loads them."""
