"""What a model directory records of a user's layer, whose code it cannot hold."""

import numpy as np
from pydantic import BaseModel

_TOLERANCE = 1e-3


class LayerDescription(BaseModel):
    name: str
    shapes: list[list[int]]
    # For fixed weights and inputs. They show a change of code that keeps the shapes.
    outputs: list[float]

    def difference_from(self, trained: "LayerDescription") -> str | None:
        """Why the weights of `trained` do not fit this layer. Its class may have been renamed."""
        if self.shapes != trained.shapes:
            return (
                f"network= was a {trained.name} with weights of the shapes {trained.shapes}, "
                f"and is now a {self.name} with {self.shapes}"
            )
        margin = _TOLERANCE * np.abs(trained.outputs).max()
        if len(self.outputs) != len(trained.outputs) or not np.allclose(
            self.outputs, trained.outputs, _TOLERANCE, margin
        ):
            return f"network= computes something else than the {trained.name} that was trained"
        return None

    def needed(self, model_dir: object) -> str:
        """The message for a caller who has not given the layer."""
        return (
            f"{model_dir} was trained with a Keras layer, {self.name}, so it resumes, warm starts "
            "and exports only from Python: give the same layer as network= to api.train, "
            "api.export or api.load. Its exports work with every command."
        )
