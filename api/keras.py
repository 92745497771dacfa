"""Import this before `keras.saving.load_model` opens a saved `Model.keras`.

Keras finds a layer only once its class is registered, and imports no module that a file names.
"""

import importlib

from widedeep.model.tensorflow_import import import_tensorflow

import_tensorflow()
importlib.import_module("widedeep.model.keras_model")
