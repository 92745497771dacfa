import java.util.List;
import widedeep.client.Client;
import widedeep.client.Row;

/** Scores two people on the census model. The one argument, if any, is host:port. */
public class Census {
  public static void main(String[] args) {
    String target = args.length > 0 ? args[0] : "localhost:8500";
    List<Row> people =
        List.of(
            new Row()
                .with("age", 45)
                .with("education", "Masters")
                .with("marital_status", "Married-civ-spouse")
                .with("hours_per_week", 50),
            new Row()
                .with("age", 22)
                .with("education", "HS-grad")
                .with("marital_status", "Never-married"));
    try (Client client = Client.builder(target, "census").build()) {
      for (float[] row : client.predict(people).output("probabilities").floatRows()) {
        System.out.printf("P(>50K) = %.4f%n", row[1]);
      }
    }
  }
}
