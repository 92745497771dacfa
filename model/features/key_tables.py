"""Hash tables from 64-bit keys to rows."""

import zlib

import numpy as np
import tensorflow as tf


def key_table(
    keys: np.ndarray, rows: np.ndarray, default: int, in_function: bool
) -> "tf.lookup.StaticHashTable | FunctionKeyTable":
    if in_function:
        return FunctionKeyTable(keys, rows, default)
    entries = tf.lookup.KeyValueTensorInitializer(keys, rows, tf.int64, rows.dtype)
    return tf.lookup.StaticHashTable(entries, default)


class FunctionKeyTable:
    """Made where its function runs. A StaticHashTable would stay where the function is traced."""

    def __init__(self, keys: np.ndarray, rows: np.ndarray, default: int) -> None:
        with tf.init_scope():  # as constants of the function, they would be sent to every task
            entries = {"keys": tf.constant(keys), "values": tf.constant(rows)}
        # Named by its content, so that a second call finds it filled.
        name = f"keys_{zlib.crc32(keys.tobytes() + rows.tobytes())}"
        dtype = tf.as_dtype(rows.dtype)
        table = tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=dtype, shared_name=name)
        with tf.control_dependencies(
            [tf.raw_ops.LookupTableImportV2(table_handle=table, **entries)]
        ):
            self._handle, self._default = tf.identity(table), tf.constant(default, dtype)

    def lookup(self, keys: tf.Tensor) -> tf.Tensor:
        rows = tf.raw_ops.LookupTableFindV2(
            table_handle=self._handle, keys=keys, default_value=self._default
        )
        rows.set_shape(keys.shape)
        return rows
