package widedeep.client;

import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/** Repeats a request that TensorFlow Serving had no free thread for. */
final class BusyRetries {
  private static final long FIRST_PAUSE_MICROS = 5_000;
  private static final long LONGEST_PAUSE_MICROS = 200_000;

  private BusyRetries() {}

  /** A message too large has the same code, so gRPC's retry policy cannot tell the two apart. */
  static boolean isBusy(StatusRuntimeException failure) {
    Status status = failure.getStatus();
    return status.getCode() == Status.Code.RESOURCE_EXHAUSTED
        && String.valueOf(status.getDescription()).contains("Server Threadpool Exhausted");
  }

  /** Sends a request, and repeats it while the server is busy and the deadline allows. */
  static <Reply> Reply send(Supplier<Reply> request, Deadline deadline) {
    Deadline outer = Context.current().getDeadline();
    Deadline earliest = outer == null ? deadline : deadline.minimum(outer);
    for (long mean = FIRST_PAUSE_MICROS; ; mean = Math.min(2 * mean, LONGEST_PAUSE_MICROS)) {
      try {
        return request.get();
      } catch (StatusRuntimeException failure) {
        // The pause varies by half either way, so that callers do not return together.
        long pause = mean / 2 + ThreadLocalRandom.current().nextLong(mean);
        if (!isBusy(failure) || earliest.timeRemaining(TimeUnit.MICROSECONDS) <= pause) {
          throw failure;
        }
        sleep(pause);
      }
    }
  }

  /** An interrupt ends the pause as it ends a gRPC call. */
  private static void sleep(long micros) {
    try {
      TimeUnit.MICROSECONDS.sleep(micros);
    } catch (InterruptedException interrupt) {
      Thread.currentThread().interrupt();
      throw Status.CANCELLED
          .withDescription("Thread interrupted")
          .withCause(interrupt)
          .asRuntimeException();
    }
  }
}
