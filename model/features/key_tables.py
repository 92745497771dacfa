"""Hash tables from 64-bit keys to row numbers."""

import numpy as np
import tensorflow as tf


def static_key_table(keys: np.ndarray, rows: np.ndarray, default: int) -> tf.lookup.StaticHashTable:
    entries = tf.lookup.KeyValueTensorInitializer(keys, rows, tf.int64, tf.int32)
    return tf.lookup.StaticHashTable(entries, default)


class FunctionKeyTable:
    """Made where its function runs. A StaticHashTable would stay where the function is traced."""

    def __init__(self, keys: np.ndarray, rows: np.ndarray, default: int) -> None:
        with tf.init_scope():  # as constants of the function, they would be sent to every task
            entries = {"keys": tf.constant(keys), "values": tf.constant(rows)}
        # A process trains one model, so the name can be fixed, and a second run fills nothing.
        table = tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int32, shared_name="keys")
        with tf.control_dependencies(
            [tf.raw_ops.LookupTableImportV2(table_handle=table, **entries)]
        ):
            self._handle, self._default = tf.identity(table), default

    def lookup(self, keys: tf.Tensor) -> tf.Tensor:
        rows = tf.raw_ops.LookupTableFindV2(
            table_handle=self._handle, keys=keys, default_value=self._default
        )
        rows.set_shape(keys.shape)
        return rows
