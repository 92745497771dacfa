"""Import this before `keras.saving.load_model` opens a saved `Model.keras`.

    import widedeep.api.keras
    model = keras.saving.load_model("census.keras")

It registers widedeep's layers. Keras finds a layer only once its class is registered, and imports
no module that a file names. If the model has a layer of your own, register that class too, with
`keras.saving.register_keras_serializable`.
"""

import importlib

from widedeep.model.tensorflow_import import import_tensorflow

import_tensorflow()
importlib.import_module("widedeep.model.keras_model")
