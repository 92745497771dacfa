"""The block `attention`: self-attention among the features, of stock Keras layers."""

import keras

from widedeep.model.blocks import BLOCKS, Block


@BLOCKS.register("attention")
class FieldAttention(Block):
    def build(self, shapes):
        self.projections = [keras.layers.Dense(16) for _ in shapes["fields"]]
        self.attention = keras.layers.MultiHeadAttention(2, 8, dropout=0.1)
        self.norm = keras.layers.LayerNormalization()

    def call(self, inputs, training=False):
        fields = [inputs["fields"][name] for name in sorted(inputs["fields"])]
        pairs = zip(self.projections, fields, strict=True)
        tokens = keras.ops.stack([project(field) for project, field in pairs], 1)
        tokens = self.norm(tokens + self.attention(tokens, tokens, training=training))
        return keras.ops.mean(keras.ops.gelu(tokens), 1)
