package widedeep.client;

/** A row that cannot be encoded. The message names the row, the feature and the value. */
public final class RowException extends IllegalArgumentException {
  private static final long serialVersionUID = 1;

  /** The {@link #row} of a fault in the context of {@code rank} or {@code recommend}. */
  public static final int CONTEXT = -1;

  private final int row;
  private final String feature;
  private final String reason;

  RowException(int row, String feature, String reason) {
    this("Row ", row, feature, reason);
  }

  private RowException(String noun, int row, String feature, String reason) {
    super(
        (row == CONTEXT ? "The context" : noun + row)
            + (feature == null ? " " : ", feature \"" + feature + "\": ")
            + reason);
    this.row = row;
    this.feature = feature;
    this.reason = reason;
  }

  RowException inCandidate() {
    return new RowException("Candidate ", row, feature, reason);
  }

  /** The index of the row or the candidate, counted from 0, or {@link #CONTEXT}. */
  public int row() {
    return row;
  }

  /** The feature's name, or null if the fault is the whole row's. */
  public String feature() {
    return feature;
  }
}
