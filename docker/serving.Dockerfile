# TensorFlow Serving with one version of a model baked in. `make image-serving` builds it, and
# passes the version's folder as the build context `model`.

# The base image sets the variable MODEL_NAME, and under Podman that hides an argument of the same
# name. So the argument is read before FROM, and goes on under another.
ARG MODEL_NAME=census
ARG SERVED_NAME=${MODEL_NAME}
FROM tensorflow/serving:2.21.0

ARG SERVED_NAME
ARG VERSION=1
ENV MODEL_NAME=${SERVED_NAME}
# oneDNN's ops slow short calls more than they speed long ones.
ENV TF_ENABLE_ONEDNN_OPTS=0

COPY --chmod=755 docker/entrypoint.sh docker/healthcheck.sh /
COPY --chown=65534:65534 serving/config/batching.config serving/config/monitoring.config /config/
COPY --chown=65534:65534 --from=model . /models/${SERVED_NAME}/${VERSION}/

USER 65534:65534
# Podman keeps this only with BUILDAH_FORMAT=docker.
HEALTHCHECK --interval=5s --timeout=3s --start-period=2m CMD ["/healthcheck.sh"]
ENTRYPOINT ["/entrypoint.sh"]
