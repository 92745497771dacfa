package widedeep.client;

/**
 * Describes one version of a model.
 *
 * @param state START, LOADING, AVAILABLE, UNLOADING or END
 * @param error why it failed to load, or empty
 */
public record VersionStatus(long version, String state, String error) {}
