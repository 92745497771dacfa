package widedeep.client;

import com.google.protobuf.ByteString;
import com.google.protobuf.CodedInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Stream;
import widedeep.client.internal.Wire;
import widedeep.client.internal.Wire.DataType;
import widedeep.client.internal.Wire.TensorProto;

/**
 * An immutable array of any rank, with its values row after row. {@code Tensor.of(1f, 2f)} is a
 * vector, {@code Tensor.of(1f, 2f).reshape(2, 1)} a matrix and {@code Tensor.of("a").reshape()} a
 * scalar. Reading it as another type than its own throws IllegalStateException.
 */
public final class Tensor {
  /** The type of a tensor's values. */
  public enum Type {
    FLOAT,
    DOUBLE,
    INT32,
    INT64,
    BOOL,
    STRING
  }

  final TensorProto message;

  Tensor(TensorProto message) {
    this.message = message;
  }

  /** A vector of float32. */
  public static Tensor of(float... values) {
    TensorProto.Builder message = vector(DataType.DT_FLOAT, values.length);
    for (float value : values) {
      message.addFloatVal(value);
    }
    return new Tensor(message.build());
  }

  /** A vector of float64. */
  public static Tensor of(double... values) {
    TensorProto.Builder message = vector(DataType.DT_DOUBLE, values.length);
    Arrays.stream(values).forEach(message::addDoubleVal);
    return new Tensor(message.build());
  }

  /** A vector of int32. */
  public static Tensor of(int... values) {
    TensorProto.Builder message = vector(DataType.DT_INT32, values.length);
    Arrays.stream(values).forEach(message::addIntVal);
    return new Tensor(message.build());
  }

  /** A vector of int64. */
  public static Tensor of(long... values) {
    TensorProto.Builder message = vector(DataType.DT_INT64, values.length);
    Arrays.stream(values).forEach(message::addInt64Val);
    return new Tensor(message.build());
  }

  /** A vector of bool. */
  public static Tensor of(boolean... values) {
    TensorProto.Builder message = vector(DataType.DT_BOOL, values.length);
    for (boolean value : values) {
      message.addBoolVal(value);
    }
    return new Tensor(message.build());
  }

  /** Strings, as UTF-8. */
  public static Tensor of(String... values) {
    return ofStrings(Arrays.stream(values).map(ByteString::copyFromUtf8).toList());
  }

  /** Strings of any bytes. */
  public static Tensor ofBytes(List<byte[]> values) {
    return ofStrings(values.stream().map(ByteString::copyFrom).toList());
  }

  /** Returns the same values in another shape. With no sizes, it is a scalar. */
  public Tensor reshape(long... shape) {
    Tensor reshaped = new Tensor(message.toBuilder().setTensorShape(shapeOf(shape)).build());
    if (!reshaped.isWhole()) { // a server would pad or cut the values without a word
      throw new IllegalArgumentException(
          "The shape " + Arrays.toString(shape) + " does not hold " + size() + " values");
    }
    return reshaped;
  }

  /** The type of the values. */
  public Type type() {
    if (message.getDtype() == DataType.UNRECOGNIZED) {
      throw new IllegalStateException(
          "The client does not read TensorFlow's data type " + message.getDtypeValue());
    }
    return Type.valueOf(message.getDtype().name().substring("DT_".length()));
  }

  /** The size of each dimension. A scalar has none. */
  public long[] shape() {
    return message.getTensorShape().getDimList().stream().mapToLong(dim -> dim.getSize()).toArray();
  }

  /** The float32 values, row after row. */
  public float[] floats() {
    List<Float> values = values(Type.FLOAT, message.getFloatValList(), ByteBuffer::getFloat);
    float[] array = new float[values.size()];
    for (int i = 0; i < array.length; i++) {
      array[i] = values.get(i);
    }
    return array;
  }

  /** The floats with one array for each row, as for the output {@code probabilities}. */
  public float[][] floatRows() {
    float[] values = floats();
    float[][] rows = new float[(int) Arrays.stream(shape()).findFirst().orElse(1)][];
    int width = values.length / Math.max(rows.length, 1);
    Arrays.setAll(rows, i -> Arrays.copyOfRange(values, i * width, (i + 1) * width));
    return rows;
  }

  /** The float64 values, row after row, as for the predictions of a label with an offset. */
  public double[] doubles() {
    List<Double> values = values(Type.DOUBLE, message.getDoubleValList(), ByteBuffer::getDouble);
    return values.stream().mapToDouble(Double::doubleValue).toArray();
  }

  /** The int32 values, row after row. */
  public int[] ints() {
    List<Integer> values = values(Type.INT32, message.getIntValList(), ByteBuffer::getInt);
    return values.stream().mapToInt(Integer::intValue).toArray();
  }

  /** The int64 values, row after row. */
  public long[] longs() {
    List<Long> values = values(Type.INT64, message.getInt64ValList(), ByteBuffer::getLong);
    return values.stream().mapToLong(Long::longValue).toArray();
  }

  /** The bool values, row after row. */
  public List<Boolean> booleans() {
    return values(Type.BOOL, message.getBoolValList(), content -> content.get() != 0);
  }

  /** The strings, read as UTF-8. */
  public List<String> strings() {
    return byteStrings().stream().map(ByteString::toStringUtf8).toList();
  }

  /** The strings as they are. */
  public List<byte[]> bytes() {
    return byteStrings().stream().map(ByteString::toByteArray).toList();
  }

  @Override
  public String toString() {
    return message.getDtype() + Arrays.toString(shape());
  }

  /** Whether the values fill the shape. Those of a type that the client cannot read pass. */
  boolean isWhole() {
    int content = message.getTensorContent().size();
    long count =
        switch (message.getDtype()) {
          case DT_FLOAT -> content > 0 ? content / Float.BYTES : message.getFloatValCount();
          case DT_DOUBLE -> content > 0 ? content / Double.BYTES : message.getDoubleValCount();
          case DT_INT32 -> content > 0 ? content / Integer.BYTES : message.getIntValCount();
          case DT_INT64 -> content > 0 ? content / Long.BYTES : message.getInt64ValCount();
          case DT_BOOL -> content > 0 ? content : message.getBoolValCount();
          case DT_STRING -> content > 0 ? packedStringCount() : message.getStringValCount();
          default -> size();
        };
    return count >= 0 && count == size();
  }

  /** Whether it has this many rows, each of the type and shape of the other's. */
  boolean hasRowsLike(Tensor other, int rows) {
    long[] wanted = other.shape();
    if (wanted.length == 0 || message.getDtypeValue() != other.message.getDtypeValue()) {
      return false;
    }
    wanted[0] = rows;
    return Arrays.equals(shape(), wanted);
  }

  /** Joins tensors whose rows are alike. */
  static Tensor concatenate(List<Tensor> parts) {
    long[] shape = parts.get(0).shape();
    shape[0] = parts.stream().mapToLong(part -> part.shape()[0]).sum();
    TensorProto.Builder joined = TensorProto.newBuilder();
    for (Tensor part : parts) {
      joined.mergeFrom(part.inTypedField()); // which appends to repeated fields
    }
    return new Tensor(joined.setTensorShape(shapeOf(shape)).build());
  }

  private TensorProto inTypedField() {
    if (message.getTensorContent().isEmpty()) {
      return message;
    }
    TensorProto.Builder typed = message.toBuilder().clearTensorContent();
    return switch (message.getDtype()) {
      case DT_FLOAT -> of(floats()).message;
      case DT_DOUBLE -> of(doubles()).message;
      case DT_INT32 -> of(ints()).message;
      case DT_INT64 -> of(longs()).message;
      case DT_BOOL -> typed.addAllBoolVal(booleans()).build();
      case DT_STRING -> ofStrings(byteStrings()).message;
      default -> typed.build();
    };
  }

  /** Is -1 for a shape with a negative size, or with more values than an array holds. */
  private int size() {
    long size = 1;
    for (long dim : shape()) {
      if (dim < 0 || dim > 0 && size > Integer.MAX_VALUE / dim) {
        return -1;
      }
      size *= dim;
    }
    return (int) size;
  }

  /** Counts lengths in tensor_content until they account for all that follows, or returns -1. */
  private int packedStringCount() {
    CodedInputStream content = message.getTensorContent().newCodedInput();
    int count = 0;
    long left = message.getTensorContent().size();
    try {
      for (; content.getTotalBytesRead() < left; count++) {
        left -= Integer.toUnsignedLong(content.readRawVarint32());
      }
    } catch (IOException cutShort) {
      return -1;
    }
    return content.getTotalBytesRead() == left ? count : -1;
  }

  private <T> List<T> values(Type type, List<T> typed, Function<ByteBuffer, T> readOne) {
    expect(type);
    if (message.getTensorContent().isEmpty()) {
      return typed;
    }
    ByteBuffer content = message.getTensorContent().asReadOnlyByteBuffer();
    content.order(ByteOrder.LITTLE_ENDIAN);
    return Stream.generate(() -> readOne.apply(content)).limit(size()).toList();
  }

  private List<ByteString> byteStrings() {
    expect(Type.STRING);
    if (message.getTensorContent().isEmpty()) {
      return message.getStringValList();
    }
    // In tensor_content, all the lengths precede all the bytes.
    CodedInputStream content = message.getTensorContent().newCodedInput();
    int[] lengths = new int[size()];
    ByteString[] values = new ByteString[lengths.length];
    try {
      for (int i = 0; i < lengths.length; i++) {
        lengths[i] = content.readRawVarint32();
      }
      for (int i = 0; i < lengths.length; i++) {
        values[i] = ByteString.copyFrom(content.readRawBytes(lengths[i]));
      }
    } catch (IOException cause) {
      throw new IllegalStateException("The tensor's strings are cut short", cause);
    }
    return List.of(values);
  }

  private void expect(Type wanted) {
    if (type() != wanted) {
      throw new IllegalStateException("The tensor holds " + type() + ", not " + wanted);
    }
  }

  private static Tensor ofStrings(List<ByteString> values) {
    return new Tensor(vector(DataType.DT_STRING, values.size()).addAllStringVal(values).build());
  }

  private static TensorProto.Builder vector(DataType type, int size) {
    return TensorProto.newBuilder().setDtype(type).setTensorShape(shapeOf(size));
  }

  private static Wire.TensorShapeProto.Builder shapeOf(long... sizes) {
    Wire.TensorShapeProto.Builder shape = Wire.TensorShapeProto.newBuilder();
    Arrays.stream(sizes).forEach(size -> shape.addDimBuilder().setSize(size));
    return shape;
  }
}
