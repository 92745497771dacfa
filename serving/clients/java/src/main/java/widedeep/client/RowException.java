package widedeep.client;

/** A row that cannot be encoded. The message names the row, the feature and the value. */
public final class RowException extends IllegalArgumentException {
  private static final long serialVersionUID = 1;

  private final int row;
  private final String feature;

  RowException(int row, String feature, String reason) {
    super("Row " + row + (feature == null ? " " : ", feature \"" + feature + "\": ") + reason);
    this.row = row;
    this.feature = feature;
  }

  /** The row's index, counted from 0. */
  public int row() {
    return row;
  }

  /** The feature's name, or null if the fault is the whole row's. */
  public String feature() {
    return feature;
  }
}
