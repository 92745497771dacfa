"""The ops that an export may use: core ones, which every TensorFlow Serving build links."""

from widedeep.core import WideDeepError

_GROUPS = (
    # Graph, variables and tables
    "AssignVariableOp Assert Const HashTableV2 Identity IdentityN LookupTableFindV2 "
    "LookupTableImportV2 MergeV2Checkpoints NoOp Placeholder PlaceholderWithDefault ReadVariableOp "
    "ResourceGather RestoreV2 SaveV2 ShardedFilename VarHandleOp VarIsInitializedOp",
    # Examples and strings
    "AsString ParseExampleV2 RaggedCross StaticRegexFullMatch StringJoin StringStrip "
    "StringToHashBucketFast StringToNumber",
    # Shapes
    "BroadcastTo Cast ConcatV2 ExpandDims Fill GatherV2 OnesLike Pack Pad Range Reshape Select "
    "SelectV2 Shape ShapeN Size Squeeze StridedSlice TensorScatterUpdate Tile Transpose Unpack "
    "Where ZerosLike",
    # Logic
    "All Any BitwiseXor Equal Greater GreaterEqual IsNan Less LessEqual LogicalAnd LogicalNot "
    "LogicalOr NotEqual UpperBound",
    # Arithmetic
    "Abs AddN AddV2 ArgMax BatchMatMulV2 BiasAdd Cumsum DivNoNan Floor FloorDiv FloorMod MatMul "
    "Max Maximum Min Minimum Mul Prod RealDiv Relu Sigmoid Softmax Sqrt Square Sub Sum Tanh "
    "TruncateMod UnsortedSegmentMax UnsortedSegmentSum",
)
ALLOWED_OPS = frozenset(" ".join(_GROUPS).split())


def refuse_unknown_ops(ops: set[str]) -> None:
    if unknown := sorted(ops - ALLOWED_OPS):
        raise WideDeepError(
            f"The export would use {', '.join(unknown)}, which TensorFlow Serving may not have. "
            "Use a TensorFlow version that widedeep supports."
        )
