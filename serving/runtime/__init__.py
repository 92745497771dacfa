"""Loads and runs any SavedModel with TensorFlow Serving's own loader, without importing TensorFlow.

with SavedModel("export/1") as model:
    scores = model.run("predict", {"examples": examples}, ["probabilities"])["probabilities"]
"""

from widedeep.serving.runtime.library import Code, StatusError
from widedeep.serving.runtime.saved_model import SavedModel, Signature, TensorInfo, shared_outputs
