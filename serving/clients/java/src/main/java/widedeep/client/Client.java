package widedeep.client;

import io.grpc.ChannelCredentials;
import io.grpc.ClientInterceptor;
import io.grpc.Deadline;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Status;
import io.grpc.Status.Code;
import io.grpc.StatusRuntimeException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import widedeep.client.internal.Wire;

/**
 * Calls one model on TensorFlow Serving or on {@code widedeep serve}, over gRPC. One client can be
 * shared between threads.
 *
 * <p>A failed call throws {@link StatusRuntimeException}, with the server's status and message.
 */
public final class Client implements AutoCloseable {
  // How often one call starts again because the model changed under it.
  private static final int VERSION_ATTEMPTS = 5;
  // A server can be restarted with another model under the same version number.
  private static final long SCHEMA_SECONDS = 10;
  // A label is an invalid argument until the server's config assigns it.
  private static final Set<Code> NOT_READY =
      Set.of(Code.UNAVAILABLE, Code.NOT_FOUND, Code.INVALID_ARGUMENT, Code.DEADLINE_EXCEEDED);

  /** What the server said about one version. */
  private record Model(Connection.Signatures signatures, Schema schema, Deadline expiry) {
    long version() {
      return signatures.version();
    }

    boolean encodesAs(Model other) {
      return Objects.equals(schema, other.schema);
    }
  }

  private final Connection connection;
  private final String name;
  private final Long version;
  private final String label;
  private final String signature;
  private final Duration timeout;
  private volatile Model known;

  private Client(Builder builder) {
    connection = new Connection(builder.target, builder.credentials, builder.interceptors);
    name = builder.name;
    version = builder.version;
    label = builder.label;
    signature = builder.signature;
    timeout = builder.timeout;
  }

  /** Starts a client for the model at {@code host:port}. It connects on first use. */
  public static Builder builder(String target, String modelName) {
    return new Builder(target, modelName);
  }

  /**
   * Scores rows, encoded by the schema of the version that answers. Keys that the model does not
   * read are ignored. See {@link Row} for the values that a row may hold.
   *
   * @throws RowException if a row does not fit
   */
  public Result predict(List<? extends Map<String, ?>> rows) {
    return score(schema -> Examples.encode(rows, schema, false));
  }

  /** Scores one row. */
  public Result predict(Map<String, ?> row) {
    return predict(List.of(row));
  }

  /** Scores serialized tf.Examples. */
  public Result predictExamples(List<byte[]> examples) {
    return score(schema -> examples);
  }

  /** Calls any signature with its named inputs. */
  public Result predictTensors(String signature, Map<String, Tensor> inputs) {
    return connection.predict(spec(version), signature, inputs, after(timeout));
  }

  /** Fetches the model's schema. It is empty if widedeep did not export the model. */
  public Optional<Schema> schema() {
    return Optional.ofNullable(learn(version, after(timeout)).schema());
  }

  /** Lists the versions that the server knows, or only the one given to the builder. */
  public List<VersionStatus> status() {
    return connection.status(spec(version), after(timeout));
  }

  /** Returns once the server is up and has loaded the model. */
  public void waitUntilReady(Duration limit) throws InterruptedException {
    Deadline deadline = after(limit);
    String last = "no answer";
    while (!deadline.isExpired()) {
      try {
        connection.signatures(spec(version), deadline);
        return;
      } catch (StatusRuntimeException failure) {
        if (!NOT_READY.contains(codeOf(failure))) {
          throw failure;
        }
        last = codeOf(failure) == Code.DEADLINE_EXCEEDED ? last : failure.getMessage();
      }
      Thread.sleep(100);
    }
    throw failure(Code.DEADLINE_EXCEEDED, "The model " + name + " is not ready: " + last);
  }

  /** Lets running calls finish, and then closes the connection. */
  @Override
  public void close() {
    connection.close();
  }

  /** Returns an answer only from a version that has the schema which {@code encode} was given. */
  private Result score(Function<Schema, List<byte[]>> encode) {
    Deadline deadline = after(timeout);
    Model model = known;
    if (model == null || model.expiry().isExpired()) {
      model = learn(version, deadline);
    }
    for (int attempt = 0; attempt < VERSION_ATTEMPTS; attempt++) {
      Result result;
      try {
        result =
            send(model.signatures(), version, signature, encode.apply(model.schema()), deadline);
      } catch (RowException | StatusRuntimeException refusal) {
        Model refused = model;
        if (!mayBeStale(refusal)) {
          throw refusal;
        }
        model = learn(version, deadline);
        if (model.version() == refused.version() && model.encodesAs(refused)) {
          throw refusal;
        }
        continue;
      }
      try {
        if (result.version() == model.version()
            || learn(result.version(), deadline).encodesAs(model)) {
          return result;
        }
      } catch (StatusRuntimeException failure) {
        rethrowUnlessUnloaded(failure);
      }
      model = learn(version, deadline);
    }
    throw keptChanging();
  }

  private Model learn(Long wanted, Deadline deadline) {
    for (int attempt = 0; attempt < VERSION_ATTEMPTS; attempt++) {
      Connection.Signatures signatures = connection.signatures(spec(wanted), deadline);
      try {
        Schema schema = null;
        if (signatures.byName().containsKey("schema")) {
          Result result =
              send(signatures, signatures.version(), "schema", List.of(new byte[0]), deadline);
          schema = Schema.parse(result.output("schema").strings().get(0));
        }
        Model model =
            new Model(signatures, schema, Deadline.after(SCHEMA_SECONDS, TimeUnit.SECONDS));
        known = model;
        return model;
      } catch (StatusRuntimeException failure) {
        rethrowUnlessUnloaded(failure);
      }
    }
    throw keptChanging();
  }

  private Result send(
      Connection.Signatures signatures,
      Long wanted,
      String chosen,
      List<byte[]> examples,
      Deadline deadline) {
    Map<String, Wire.SignatureDef> byName = signatures.byName();
    if (chosen == null) {
      chosen = byName.containsKey("predict") ? "predict" : "serving_default";
    }
    var inputs = byName.getOrDefault(chosen, Wire.SignatureDef.getDefaultInstance()).getInputsMap();
    if (inputs.size() != 1
        || inputs.values().iterator().next().getDtype() != Wire.DataType.DT_STRING) {
      throw failure(
          Code.FAILED_PRECONDITION,
          "The model has no signature \"%s\" that takes serialized Examples; it has %s"
              .formatted(chosen, new TreeSet<>(byName.keySet())));
    }
    var batch = Map.of(inputs.keySet().iterator().next(), Tensor.ofBytes(examples));
    Result result = connection.predict(spec(wanted), chosen, batch, deadline);
    return new Result(result.version(), result.outputs(), examples);
  }

  private Wire.ModelSpec.Builder spec(Long wanted) {
    Wire.ModelSpec.Builder spec = Wire.ModelSpec.newBuilder().setName(name);
    if (wanted != null) {
      return spec.setVersion(Wire.Int64Value.newBuilder().setValue(wanted));
    }
    return label == null ? spec : spec.setVersionLabel(label);
  }

  /** Whether a newer version of the model could explain the refusal. */
  private static boolean mayBeStale(RuntimeException refusal) {
    return refusal instanceof RowException
        || codeOf(refusal) == Code.INVALID_ARGUMENT
        || codeOf(refusal) == Code.FAILED_PRECONDITION;
  }

  private static void rethrowUnlessUnloaded(StatusRuntimeException failure) {
    if (codeOf(failure) != Code.NOT_FOUND) {
      throw failure;
    }
  }

  private static Code codeOf(RuntimeException failure) {
    return Status.fromThrowable(failure).getCode();
  }

  private static StatusRuntimeException keptChanging() {
    return failure(Code.ABORTED, "The model's version kept changing during the call");
  }

  private static StatusRuntimeException failure(Code code, String message) {
    return code.toStatus().withDescription(message).asRuntimeException();
  }

  private static Deadline after(Duration duration) {
    return Deadline.after(duration.toNanos(), TimeUnit.NANOSECONDS);
  }

  /** By default a client calls the newest version, without TLS. */
  public static final class Builder {
    private final String target;
    private final String name;
    private final List<ClientInterceptor> interceptors = new ArrayList<>();
    private Long version;
    private String label;
    private String signature;
    private Duration timeout = Duration.ofSeconds(10);
    private ChannelCredentials credentials = InsecureChannelCredentials.create();

    private Builder(String target, String name) {
      this.target = target;
      this.name = name;
    }

    public Builder version(long version) {
      this.version = version;
      return this;
    }

    /** A version label, instead of a number. */
    public Builder label(String label) {
      this.label = label;
      return this;
    }

    /** For rows and Examples. By default {@code predict}, or else {@code serving_default}. */
    public Builder signature(String signature) {
      this.signature = signature;
      return this;
    }

    /** For each call, 10 s by default. An earlier deadline of the gRPC Context wins. */
    public Builder timeout(Duration timeout) {
      this.timeout = timeout;
      return this;
    }

    /** For TLS, pass {@link io.grpc.TlsChannelCredentials}. */
    public Builder credentials(ChannelCredentials credentials) {
      this.credentials = credentials;
      return this;
    }

    /** Adds an interceptor, for headers or tracing. */
    public Builder intercept(ClientInterceptor interceptor) {
      interceptors.add(interceptor);
      return this;
    }

    public Client build() {
      if (version != null && label != null) {
        throw new IllegalArgumentException("Give a version or a label, not both");
      }
      return new Client(this);
    }
  }
}
