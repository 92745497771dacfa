package widedeep.client;

import io.grpc.ChannelCredentials;
import io.grpc.ClientInterceptor;
import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Status;
import io.grpc.Status.Code;
import io.grpc.StatusRuntimeException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.TimeUnit;
import java.util.function.BiFunction;
import java.util.function.Function;
import widedeep.client.internal.Wire;

/**
 * Calls one model on TensorFlow Serving or on {@code widedeep serve}, over gRPC. One client can be
 * shared between threads.
 *
 * <p>A failed call throws {@link StatusRuntimeException}, with the server's status and message. A
 * request is repeated up to three times on UNAVAILABLE, and for as long as the call has time while
 * TensorFlow Serving has no free thread. If a version with another schema answers, the rows are
 * encoded and sent again; after five attempts the call fails with ABORTED.
 */
public final class Client implements AutoCloseable {
  // How often one call starts again because the model changed under it.
  private static final int VERSION_ATTEMPTS = 5;
  // A label is an invalid argument until the server's config assigns it.
  private static final Set<Code> NOT_READY =
      Set.of(Code.UNAVAILABLE, Code.NOT_FOUND, Code.INVALID_ARGUMENT, Code.DEADLINE_EXCEEDED);

  /** What the server said about one version. */
  private record Model(Connection.Signatures signatures, Schema schema) {
    long version() {
      return signatures.version();
    }

    boolean hasRank() {
      return signatures.byName().containsKey(Ranking.SIGNATURE)
          && schema != null
          && !schema.context().isEmpty();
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
  private final int batchSize;
  private final boolean allowSimilarKeys;
  private final Refresher<Model> known;
  private int runningCalls;
  private boolean closed;

  private Client(Builder builder) {
    connection = new Connection(builder.target, builder.credentials, builder.interceptors);
    name = builder.name;
    version = builder.version;
    label = builder.label;
    signature = builder.signature;
    timeout = builder.timeout;
    batchSize = builder.batchSize;
    allowSimilarKeys = builder.allowSimilarKeys;
    known = new Refresher<>(deadline -> describe(version, deadline));
  }

  /** Starts a client for the model at {@code host:port}. It connects on first use. */
  public static Builder builder(String target, String modelName) {
    return new Builder(target, modelName);
  }

  /**
   * Scores rows, encoded by the schema of the version that answers. Keys that the model does not
   * read are ignored, unless they look like a misspelling of an absent feature. See {@link Row} for
   * the values that a row may hold. For no rows, each output has zero rows.
   *
   * @throws RowException if a row does not fit
   */
  public Result predict(List<? extends Map<String, ?>> rows) {
    return score(
        signature,
        model -> new Encoded(null, Examples.encode(rows, model.schema(), false, allowSimilarKeys)));
  }

  /** Scores one row. */
  public Result predict(Map<String, ?> row) {
    return predict(List.of(row));
  }

  /**
   * Scores the candidates of one request, and sends what they share only once. The result is that
   * of {@code predict} on each candidate with the context's values for the keys that it lacks. A
   * candidate's own value wins, even null.
   *
   * @throws RowException if the context or a candidate does not fit, or no candidate gives a
   *     feature
   */
  public Result rank(Map<String, ?> context, List<? extends Map<String, ?>> candidates) {
    String chosen = Ranking.SIGNATURE.equals(signature) ? null : signature;
    boolean asPredict = chosen == null || chosen.equals("predict");
    return score(
        chosen,
        model ->
            Encoded.ofCandidates(
                context,
                candidates,
                model.schema(),
                asPredict && model.hasRank(),
                allowSimilarKeys));
  }

  /**
   * Returns the best {@code k} items of the model's catalogue for one user. A model without a
   * catalogue fails with FAILED_PRECONDITION.
   *
   * @param context must have the user's whole history, oldest first, which is an empty list for a
   *     new user
   * @param k from 1 to 1000; the answer is shorter if the catalogue runs out
   * @param exclude the ids of further items to leave out, at most 100,000
   * @throws RowException if the context or an id does not fit
   */
  public Recommendation recommend(Map<String, ?> context, int k, Collection<?> exclude) {
    Recommending request = new Recommending(context, k, exclude, allowSimilarKeys);
    return Recommending.readReply(
        score(
            Recommending.SIGNATURE,
            model -> new Encoded(null, List.of(request.encode(model.schema())))));
  }

  /** Recommends {@code k} items, with no exclusions. */
  public Recommendation recommend(Map<String, ?> context, int k) {
    return recommend(context, k, List.of());
  }

  /** Scores serialized tf.Examples. They are sent as they are, with no check of their keys. */
  public Result predictExamples(List<byte[]> examples) {
    return score(signature, model -> new Encoded(null, examples));
  }

  /**
   * Calls any signature with its named inputs, in one request. The inputs are not split, so keep
   * them within the server's limits.
   */
  public Result predictTensors(String signature, Map<String, Tensor> inputs) {
    boolean empty =
        !inputs.isEmpty()
            && inputs.values().stream().map(Tensor::shape).allMatch(s -> s.length > 0 && s[0] == 0);
    return call(
        deadline ->
            empty
                ? noRows(
                    connection.signatures(spec(version), deadline),
                    signature.isEmpty() ? "serving_default" : signature)
                : connection.predict(spec(version), signature, inputs, deadline));
  }

  /** Fetches the model's schema. It is empty if widedeep did not export the model. */
  public Optional<Schema> schema() {
    return Optional.ofNullable(call(deadline -> learn(version, deadline)).schema());
  }

  /** Lists the versions that the server knows, or only the one given to the builder. */
  public List<VersionStatus> status() {
    return call(deadline -> connection.status(spec(version), deadline));
  }

  /**
   * Returns once the server is up and has loaded the model. After {@code limit}, it fails with
   * DEADLINE_EXCEEDED.
   */
  public void waitUntilReady(Duration limit) throws InterruptedException {
    Deadline deadline = after(limit);
    String last = "no answer";
    // Once the caller's Context has expired, every attempt would fail at once.
    Deadline outer = Context.current().getDeadline();
    deadline = outer == null ? deadline : deadline.minimum(outer);
    while (!deadline.isExpired()) {
      try {
        connection.signatures(spec(version), deadline);
        return;
      } catch (StatusRuntimeException failure) {
        if (!NOT_READY.contains(codeOf(failure)) && !BusyRetries.isBusy(failure)) {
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
  public synchronized void close() {
    closed = true;
    known.close();
    if (runningCalls == 0) {
      connection.close();
    }
  }

  /** Keeps the connection open for all the requests of one call. */
  private <T> T call(Function<Deadline, T> requests) {
    synchronized (this) {
      if (closed) {
        throw failure(Code.UNAVAILABLE, "The client is closed");
      }
      runningCalls++;
    }
    try {
      return requests.apply(after(timeout));
    } finally {
      synchronized (this) {
        if (--runningCalls == 0 && closed) {
          connection.close();
        }
      }
    }
  }

  private Result score(String chosen, Function<Model, Encoded> encode) {
    return call(deadline -> score(chosen, encode, deadline));
  }

  /** Returns an answer only from a version that has the schema which {@code encode} was given. */
  private Result score(String chosen, Function<Model, Encoded> encode, Deadline deadline) {
    Model model = known.get();
    if (model == null) {
      model = learn(version, deadline);
    }
    for (int attempt = 0; attempt < VERSION_ATTEMPTS; attempt++) {
      RuntimeException refusal = null;
      try {
        Result result = scoreAs(model, chosen, encode.apply(model), deadline);
        if (result != null) {
          return result;
        }
      } catch (RowException | StatusRuntimeException failure) {
        if (!mayBeStale(failure)) {
          throw failure;
        }
        refusal = failure;
      }
      Model tried = model;
      model = learn(version, deadline);
      if (refusal != null && model.version() == tried.version() && model.encodesAs(tried)) {
        throw refusal;
      }
    }
    throw keptChanging();
  }

  /** Has one version score all the Examples, or returns null if they must be encoded again. */
  private Result scoreAs(Model model, String chosen, Encoded request, Deadline deadline) {
    byte[] context = request.context();
    List<byte[]> examples = request.examples();
    if (examples.isEmpty()) {
      Connection.Signatures newest = connection.signatures(spec(version), deadline);
      return noRows(newest, exampleSignature(newest, chosen));
    }
    BiFunction<Long, List<byte[]>, Result> send =
        (wanted, batch) -> {
          if (context == null) {
            return send(model.signatures(), wanted, chosen, batch, deadline);
          }
          List<byte[]> lists = List.of(Ranking.serializeList(context, batch));
          return Ranking.unpad(
              send(model.signatures(), wanted, Ranking.SIGNATURE, lists, deadline), batch.size());
        };
    List<List<byte[]>> batches =
        Batches.split(examples, batchSize, context == null ? 0 : context.length);
    List<Result> parts = new ArrayList<>();
    parts.add(send.apply(version, batches.get(0)));
    long answering = parts.get(0).version();
    try {
      if (answering != model.version() && !learn(answering, deadline).encodesAs(model)) {
        return null;
      }
      // The version that answered first scores the rest, so that all scores are of one model.
      for (List<byte[]> batch : batches.subList(1, batches.size())) {
        parts.add(send.apply(answering, batch));
      }
      Map<String, Tensor> outputs = Batches.join(parts, batches);
      if (outputs == null) {
        // The answers cannot be joined, so all the rows go again as one request.
        outputs = send.apply(answering, examples).outputs();
      }
      if (context != null) {
        outputs = Ranking.withClassOutputs(outputs, model.schema());
      }
      return new Result(answering, outputs, request.whole());
    } catch (StatusRuntimeException failure) {
      rethrowUnlessUnloaded(failure);
      return null;
    }
  }

  private static Result noRows(Connection.Signatures signatures, String chosen) {
    if (!signatures.byName().containsKey(chosen)) {
      throw failure(Code.FAILED_PRECONDITION, "The model has no signature \"" + chosen + '"');
    }
    return Batches.noRows(signatures.version(), signatures.byName().get(chosen));
  }

  private Model learn(Long wanted, Deadline deadline) {
    return known.put(describe(wanted, deadline));
  }

  private Model describe(Long wanted, Deadline deadline) {
    for (int attempt = 0; attempt < VERSION_ATTEMPTS; attempt++) {
      Connection.Signatures signatures = connection.signatures(spec(wanted), deadline);
      try {
        boolean hasSchema = signatures.byName().containsKey("schema");
        return new Model(signatures, hasSchema ? fetchSchema(signatures, deadline) : null);
      } catch (StatusRuntimeException failure) {
        rethrowUnlessUnloaded(failure);
      }
    }
    throw keptChanging();
  }

  private Schema fetchSchema(Connection.Signatures signatures, Deadline deadline) {
    Result result =
        send(signatures, signatures.version(), "schema", List.of(new byte[0]), deadline);
    Tensor texts = result.outputs().get("schema");
    if (texts == null || texts.type() != Tensor.Type.STRING || texts.strings().size() != 1) {
      throw failure(Code.INTERNAL, "The model's \"schema\" signature returned no schema");
    }
    return Schema.parse(texts.strings().get(0));
  }

  private Result send(
      Connection.Signatures signatures,
      Long wanted,
      String chosen,
      List<byte[]> examples,
      Deadline deadline) {
    chosen = exampleSignature(signatures, chosen);
    String input = signatures.byName().get(chosen).getInputsMap().keySet().iterator().next();
    return connection.predict(
        spec(wanted), chosen, Map.of(input, Tensor.ofBytes(examples)), deadline);
  }

  /** Returns the chosen signature or else the default one, which must take Examples. */
  private static String exampleSignature(Connection.Signatures signatures, String chosen) {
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
    return chosen;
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
    return Deadline.after(TimeUnit.NANOSECONDS.convert(duration), TimeUnit.NANOSECONDS);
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
    private int batchSize = 1000;
    private boolean allowSimilarKeys;
    private ChannelCredentials credentials = InsecureChannelCredentials.create();

    private Builder(String target, String name) {
      this.target = target;
      this.name = name;
    }

    /** The number of the version to call. By default the newest answers. */
    public Builder version(long version) {
      this.version = version;
      return this;
    }

    /** A version label, instead of a number. By default there is none. */
    public Builder label(String label) {
      this.label = label;
      return this;
    }

    /**
     * For rows and Examples. By default {@code predict}, or else {@code serving_default}. {@code
     * recommend} does not use it.
     */
    public Builder signature(String signature) {
      this.signature = signature;
      return this;
    }

    /**
     * For all the requests of one call together, 10 s by default, so allow more for a very large
     * input. An earlier deadline of the gRPC Context wins.
     */
    public Builder timeout(Duration timeout) {
      this.timeout = timeout;
      return this;
    }

    /**
     * Ignores an unknown key that looks like a misspelling of an absent feature. By default that is
     * an error.
     */
    public Builder allowSimilarKeys(boolean allow) {
      allowSimilarKeys = allow;
      return this;
    }

    /**
     * The most rows in one request, 1000 by default. An input of more rows, or of over 2 MiB, is
     * split, and one version scores all its parts.
     */
    public Builder batchSize(int batchSize) {
      this.batchSize = batchSize;
      return this;
    }

    /**
     * For TLS, pass {@link io.grpc.TlsChannelCredentials}. By default the connection is not
     * encrypted.
     */
    public Builder credentials(ChannelCredentials credentials) {
      this.credentials = credentials;
      return this;
    }

    /** Adds an interceptor, for headers or tracing. By default there is none. */
    public Builder intercept(ClientInterceptor interceptor) {
      interceptors.add(interceptor);
      return this;
    }

    /**
     * Returns the client, which connects on first use.
     *
     * @throws IllegalArgumentException for options that cannot work
     */
    public Client build() {
      if (version != null && label != null) {
        throw new IllegalArgumentException("Give a version or a label, not both");
      }
      if (timeout.isNegative() || timeout.isZero() || batchSize < 1) {
        throw new IllegalArgumentException(
            "timeout and batchSize must be above 0. Received " + timeout + " and " + batchSize);
      }
      return new Client(this);
    }
  }
}
