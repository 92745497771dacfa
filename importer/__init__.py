"""Makes a model directory of a canned Estimator's SavedModel, and proves that both score alike."""
