"""Blocks turn the embedded features into a hidden vector."""

from widedeep.model.blocks import dense
from widedeep.model.blocks.base import BLOCKS, Block
