package widedeep.client;

import java.util.List;

/**
 * Items and their scores, best first.
 *
 * @param version the version that chose them
 * @param items an int64 id is written in decimal
 */
public record Recommendation(long version, List<String> items, List<Float> scores) {}
