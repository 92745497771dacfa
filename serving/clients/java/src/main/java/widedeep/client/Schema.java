package widedeep.client;

import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.annotations.SerializedName;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.stream.Stream;

/**
 * Says which features a model reads and how raw values become them. {@code task}, {@code classes}
 * and {@code label} describe the first label.
 *
 * @param classes in the order of the output {@code probabilities}
 * @param weight null if the model was trained without example weights
 * @param trim whether text loses white space at both ends
 * @param missing text that means missing
 * @param decimal the decimal mark of numbers in text
 * @param labels all labels if there are several, and else empty
 * @param context the features that {@link Client#rank} sends once
 * @param group the column that names a row's request; may be null
 * @param trainingOnly the columns, such as a position, that only training reads
 * @param recommender null if the model has no catalogue
 */
public record Schema(
    String task,
    List<String> classes,
    List<Field> features,
    Field label,
    Field weight,
    boolean trim,
    List<String> missing,
    String decimal,
    List<Label> labels,
    List<String> context,
    Field group,
    List<Field> trainingOnly,
    Recommender recommender) {

  private static final Gson GSON =
      new GsonBuilder()
          .setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES)
          .create();

  /** The type of a feature's values in a tf.Example. */
  public enum Kind {
    @SerializedName("int64")
    INT64,
    @SerializedName("float")
    FLOAT,
    @SerializedName("bytes")
    BYTES;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  /**
   * One key of a tf.Example.
   *
   * @param separator splits text into a list's items; if null, [a, b] is a list
   * @param length if not null, a list has this many items or none
   * @param keepGaps whether a missing item keeps its position
   * @param date whether the value travels as UTC seconds
   * @param dateFormat in strptime's notation; may be null
   * @param fractions whether it is an int64 quantity, whose fractions travel under a second key
   * @param unwrapItems whether the text item np.str_('a') of a list in brackets is a
   * @param notMissing those of the schema's {@code missing} that are values here
   */
  public record Field(
      String name,
      Kind kind,
      boolean list,
      String separator,
      Integer length,
      boolean keepGaps,
      boolean date,
      String dateFormat,
      boolean fractions,
      boolean unwrapItems,
      List<String> notMissing) {
    public Field {
      notMissing = notMissing == null ? List.of() : List.copyOf(notMissing);
    }
  }

  /**
   * One of a model's several labels.
   *
   * @param classes in the order of its output {@code probabilities}
   * @param fractions as a field's
   */
  public record Label(
      String name, Kind kind, String task, List<String> classes, boolean fractions) {
    public Label {
      classes = classes == null ? List.of() : List.copyOf(classes);
    }
  }

  /**
   * Describes a model that has a catalogue, and so answers {@link Client#recommend}.
   *
   * @param item the feature that holds an item's id
   * @param history the feature that lists a user's earlier items
   * @param itemFeatures the model fills these in from the item's id
   * @param repeats whether the history's items may be recommended
   */
  public record Recommender(
      String item, String history, List<String> itemFeatures, boolean repeats) {
    public Recommender {
      itemFeatures = itemFeatures == null ? List.of() : List.copyOf(itemFeatures);
    }
  }

  public Schema {
    classes = classes == null ? List.of() : List.copyOf(classes);
    features = List.copyOf(features);
    missing = missing == null ? List.of() : List.copyOf(missing);
    labels = labels == null ? List.of() : List.copyOf(labels);
    context = context == null ? List.of() : List.copyOf(context);
    trainingOnly = trainingOnly == null ? List.of() : List.copyOf(trainingOnly);
  }

  /** What a label's output, such as {@code probabilities}, is called in a {@link Result}. */
  public String outputName(String label, String output) {
    return labels.isEmpty() ? output : label + "/" + output;
  }

  /** The features, what only training reads, the labels, the weight and the group. */
  List<Field> trainingFields() {
    List<Field> fields = new ArrayList<>(features);
    fields.addAll(trainingOnly);
    Stream.of(label, weight, group).filter(Objects::nonNull).forEach(fields::add);
    for (Label each : labels) {
      if (label == null || !each.name().equals(label.name())) {
        fields.add(
            new Field(
                each.name(),
                each.kind(),
                false,
                null,
                null,
                false,
                false,
                null,
                each.fractions(),
                false,
                null));
      }
    }
    return fields;
  }

  /** Reads the JSON that a model's {@code schema} signature returns. */
  public static Schema parse(String json) {
    JsonObject document = GSON.fromJson(json, JsonObject.class);
    if (document.has("version") && document.get("version").getAsInt() > 1) {
      throw new IllegalArgumentException(
          "The schema has format version %s, and this client reads version 1. Upgrade it."
              .formatted(document.get("version")));
    }
    if (!document.has("trim")) {
      document.addProperty("trim", true);
    }
    Schema schema = GSON.fromJson(document, Schema.class);
    document.getAsJsonArray("features").forEach(Schema::checkKind);
    checkKind(document.get("label"));
    checkKind(document.get("weight"));
    checkKind(document.get("group"));
    for (String key : List.of("labels", "training_only")) {
      if (document.get(key) instanceof JsonArray fields) {
        fields.forEach(Schema::checkKind);
      }
    }
    return schema;
  }

  /** Gson reads a constant that it does not know as null. */
  private static void checkKind(JsonElement json) {
    if (json instanceof JsonObject field && GSON.fromJson(field.get("kind"), Kind.class) == null) {
      throw new IllegalArgumentException(
          "The feature %s has the unknown kind %s. Upgrade this client."
              .formatted(field.get("name"), field.get("kind")));
    }
  }
}
