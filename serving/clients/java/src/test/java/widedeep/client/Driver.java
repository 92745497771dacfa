package widedeep.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import com.google.gson.annotations.SerializedName;
import io.grpc.Status;
import io.grpc.TlsChannelCredentials;
import java.io.BufferedReader;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.time.Instant;
import java.util.AbstractList;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;

/** Drives the client for the cross-language tests, whose drivers.py describes the commands. */
public final class Driver {
  record Command(
      String op,
      String target,
      String model,
      Long version,
      String label,
      String signature,
      double timeout,
      String ca,
      String cert,
      String key,
      String schema,
      String path,
      int threads,
      @SerializedName("batch_size") Integer batchSize,
      @SerializedName("allow_similar_keys") boolean allowSimilarKeys,
      List<Map<String, Object>> rows,
      Map<String, Object> context,
      int k,
      Object exclude,
      List<String> examples,
      Map<String, Described> inputs) {
    Duration limit() {
      return Duration.ofMillis((long) (timeout * 1000));
    }
  }

  record Described(String type, long[] shape, List<String> values) {}

  private static final HexFormat HEX = HexFormat.of();
  private static Client client;

  public static void main(String[] args) throws Exception {
    var in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    var out = new PrintStream(System.out, true, UTF_8);
    var gson = new Gson();
    ExecutorService pool = Executors.newCachedThreadPool();
    for (String line; (line = in.readLine()) != null; ) {
      Command job = gson.fromJson(line, Command.class);
      Callable<Object> task = () -> answer(job);
      List<Object> replies = new ArrayList<>();
      for (var reply : pool.invokeAll(Collections.nCopies(job.threads, task))) {
        replies.add(reply.get());
      }
      out.println(gson.toJson(replies));
    }
    pool.shutdown();
  }

  private static Object answer(Command job) throws Exception {
    try {
      return Collections.singletonMap("value", run(job));
    } catch (RuntimeException failure) {
      Object code =
          failure instanceof RowException ? "ROW" : Status.fromThrowable(failure).getCode();
      return Map.of("code", code, "message", String.valueOf(failure.getMessage()));
    }
  }

  private static Object run(Command job) throws Exception {
    return switch (job.op) {
      case "connect" -> connect(job);
      case "encode" -> encode(job);
      case "predict" -> describe(client.predict(rows(job)));
      case "rank" -> describe(client.rank((Row) nativeValue(job.context), rows(job)));
      case "recommend" -> {
        Object exclude = nativeValue(job.exclude);
        List<?> ids = exclude instanceof List<?> list ? list : Collections.singletonList(exclude);
        yield client.recommend((Row) nativeValue(job.context), job.k, ids);
      }
      case "labels" -> {
        Schema schema = client.schema().orElseThrow();
        var labels =
            schema.labels().stream()
                .map(l -> List.of(schema.outputName(l.name(), "logits"), l.task(), l.classes()));
        yield List.of(labels.toList(), schema.context());
      }
      case "predict_and_close" -> {
        // The rows are first read when the call is under way.
        var rows = rows(job);
        yield describe(
            client.predict(
                new AbstractList<Row>() {
                  @Override
                  public Row get(int index) {
                    client.close();
                    return rows.get(index);
                  }

                  @Override
                  public int size() {
                    return rows.size();
                  }
                }));
      }
      case "examples" ->
          describe(client.predictExamples(job.examples.stream().map(HEX::parseHex).toList()));
      case "tensors" -> {
        Map<String, Tensor> inputs = new HashMap<>();
        job.inputs.forEach(
            (name, input) -> inputs.put(name, nativeTensor(input).reshape(input.shape)));
        yield describe(client.predictTensors(job.signature, inputs));
      }
      case "classes" -> client.schema().map(Schema::classes).orElse(null);
      case "status" ->
          client.status().stream().map(v -> List.of(v.version(), v.state(), v.error())).toList();
      default -> {
        client.waitUntilReady(job.limit());
        yield null;
      }
    };
  }

  private static Object connect(Command job) throws IOException {
    var builder = Client.builder(job.target, job.model).label(job.label).signature(job.signature);
    if (job.version != null) {
      builder.version(job.version);
    }
    builder.allowSimilarKeys(job.allowSimilarKeys);
    if (job.batchSize != null) {
      builder.batchSize(job.batchSize);
    }
    if (job.ca != null) {
      var tls = TlsChannelCredentials.newBuilder().trustManager(new File(job.ca));
      if (job.cert != null) {
        tls.keyManager(new File(job.cert), new File(job.key));
      }
      builder.credentials(tls.build());
    }
    if (client != null) {
      client.close();
    }
    client = builder.timeout(job.limit()).build();
    return null;
  }

  private static Object encode(Command job) throws IOException {
    var examples = Examples.encode(rows(job), job.schema == null ? null : Schema.parse(job.schema));
    if (job.path == null) {
      return examples.stream().map(HEX::formatHex).toList();
    }
    try (var writer = new RecordWriter(new FileOutputStream(job.path))) {
      writer.write(examples);
      return null;
    }
  }

  private static List<Row> rows(Command job) {
    List<Row> rows = new ArrayList<>();
    for (Map<String, Object> given : job.rows) {
      Row row = new Row();
      given.forEach((name, cell) -> row.with(name, nativeValue(cell)));
      rows.add(row);
    }
    return rows;
  }

  private static Object nativeValue(Object cell) {
    if (cell instanceof List<?> items) {
      return items.stream().map(Driver::nativeValue).toList();
    } else if (cell instanceof Map<?, ?> tagged) {
      if (tagged.get("object") instanceof Map<?, ?> object) {
        Row row = new Row();
        object.forEach((name, inner) -> row.with((String) name, nativeValue(inner)));
        return row;
      }
      String text = (String) tagged.values().iterator().next();
      return switch ((String) tagged.keySet().iterator().next()) {
        case "int" -> Long.valueOf(text);
        case "float" -> Double.valueOf(text);
        case "hex" -> HEX.parseHex(text);
        default -> Instant.ofEpochMilli(Long.parseLong(text));
      };
    }
    return cell;
  }

  private static Tensor nativeTensor(Described input) {
    List<String> texts = input.values;
    float[] floats = new float[texts.size()];
    boolean[] flags = new boolean[texts.size()];
    return switch (input.type) {
      case "float32" -> {
        IntStream.range(0, floats.length).forEach(i -> floats[i] = Float.parseFloat(texts.get(i)));
        yield Tensor.of(floats);
      }
      case "bool" -> {
        IntStream.range(0, flags.length).forEach(i -> flags[i] = texts.get(i).equals("true"));
        yield Tensor.of(flags);
      }
      case "float64" -> Tensor.of(texts.stream().mapToDouble(Double::parseDouble).toArray());
      case "int32" -> Tensor.of(texts.stream().mapToInt(Integer::parseInt).toArray());
      case "int64" -> Tensor.of(texts.stream().mapToLong(Long::parseLong).toArray());
      default -> Tensor.of(texts.toArray(String[]::new));
    };
  }

  private static Object describe(Result result) {
    Map<String, Described> outputs = new HashMap<>();
    result.outputs().forEach((name, tensor) -> outputs.put(name, describe(tensor)));
    var examples = result.examples().stream().map(HEX::formatHex).toList();
    return Map.of("version", result.version(), "outputs", outputs, "examples", examples);
  }

  private static Described describe(Tensor tensor) {
    return switch (tensor.type()) {
      case FLOAT -> describe("float32", tensor, Arrays.toString(tensor.floats()));
      case DOUBLE -> describe("float64", tensor, Arrays.toString(tensor.doubles()));
      case INT32 -> describe("int32", tensor, Arrays.toString(tensor.ints()));
      case INT64 -> describe("int64", tensor, Arrays.toString(tensor.longs()));
      case BOOL -> describe("bool", tensor, tensor.booleans().toString());
      case STRING -> new Described("string", tensor.shape(), tensor.strings());
    };
  }

  private static Described describe(String type, Tensor tensor, String printed) {
    var values = Arrays.stream(printed.split("[\\[\\], ]+")).filter(text -> !text.isEmpty());
    return new Described(type, tensor.shape(), values.toList());
  }
}
