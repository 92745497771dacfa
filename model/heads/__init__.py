"""Heads turn logits into a loss, metrics and outputs."""

from widedeep.model.heads import classification, regression
from widedeep.model.heads.base import HEADS, Head
