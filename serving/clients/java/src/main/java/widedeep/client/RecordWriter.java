package widedeep.client;

import java.io.Closeable;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.zip.CRC32C;

/** Writes a TFRecord file. It can be shared between threads. */
public final class RecordWriter implements Closeable {
  private final OutputStream out;
  private IOException torn;

  /**
   * Closing the writer closes {@code out}.
   *
   * <p>Make the file with {@code Files.createTempFile}, so that only its owner can read it. Give it
   * a name that starts with a dot, and rename it when it is complete, so that training never reads
   * half a file.
   */
  public RecordWriter(OutputStream out) {
    this.out = out;
  }

  /**
   * Appends serialized Examples. Once a write has failed, all later ones fail, since no reader
   * could get past half a record.
   */
  public synchronized void write(List<byte[]> examples) throws IOException {
    if (torn != null) {
      throw new IOException("An earlier write failed", torn);
    }
    for (byte[] example : examples) {
      byte[] length = buffer(Long.BYTES).putLong(example.length).array();
      ByteBuffer record = buffer(length.length + example.length + 2 * Integer.BYTES);
      record.put(length).putInt(checksum(length)).put(example).putInt(checksum(example));
      try {
        out.write(record.array());
      } catch (IOException failure) {
        torn = failure;
        throw failure;
      }
    }
  }

  @Override
  public synchronized void close() throws IOException {
    out.close();
  }

  private static ByteBuffer buffer(int size) {
    return ByteBuffer.allocate(size).order(ByteOrder.LITTLE_ENDIAN);
  }

  private static int checksum(byte[] data) {
    CRC32C crc = new CRC32C();
    crc.update(data);
    return Integer.rotateRight((int) crc.getValue(), 15) + 0xa282ead8;
  }
}
