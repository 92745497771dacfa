# TensorFlow Serving with one version of a model baked in. `make image-serving` builds it, and
# passes the version's folder as the build context `model`.
FROM tensorflow/serving:2.21.0

ARG MODEL_NAME=census
ARG VERSION=1
ENV MODEL_NAME=${MODEL_NAME}

COPY --chmod=755 docker/entrypoint.sh docker/healthcheck.sh /
COPY --chown=65534:65534 serving/config/batching.config serving/config/monitoring.config /config/
COPY --chown=65534:65534 --from=model . /models/${MODEL_NAME}/${VERSION}/

USER 65534:65534
HEALTHCHECK --interval=5s --timeout=3s --start-period=2m CMD ["/healthcheck.sh"]
ENTRYPOINT ["/entrypoint.sh"]
