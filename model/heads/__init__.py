"""Heads turn logits into a loss and outputs."""

from widedeep.model.heads import classification, regression, softmax
from widedeep.model.heads.base import HEADS, Head
