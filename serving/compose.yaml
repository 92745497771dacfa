# TensorFlow Serving on a folder of exports. `make serve-docker` sets the variables.
# A relative path is taken from this file's folder.
# Compose replaces a container of the same project, so each server is a project of its own.
name: widedeep-${MODEL_NAME:-census}-${PORT:-8500}

services:
  serving:
    image: tensorflow/serving:2.21.0
    platform: linux/amd64
    # The image's own entrypoint is a shell that passes on no signal, and the server sets no
    # handler, so as process 1 either would sit out the stop timeout.
    init: true
    entrypoint: [tensorflow_model_server]
    # The server refuses a gRPC call that finds no free thread, and by default has four for each CPU.
    # Without the flag about labels, it does not start with a model config that has any.
    command: >-
      --port=8500
      --rest_api_port=8501
      --grpc_max_threads=256
      --model_name="${MODEL_NAME:-census}"
      --model_base_path="/models/${MODEL_NAME:-census}"
      --model_config_file_poll_wait_seconds=5
      --allow_version_labels_for_unavailable_models=true
      --monitoring_config_file=/config/monitoring.config
      --enable_grpc_healthcheck_service=true
      ${SERVE_FLAGS:-}
    environment:
      MODEL_NAME: ${MODEL_NAME:-census}
      # oneDNN's ops slow short calls more than they speed long ones.
      TF_ENABLE_ONEDNN_OPTS: ${TF_ENABLE_ONEDNN_OPTS:-0}
    # Whoever reaches the gRPC port can replace the models, so the default is this host only.
    ports:
      - { host_ip: "${SERVE_HOST:-127.0.0.1}", published: "${PORT:-8500}", target: 8500 }
      - { host_ip: "${SERVE_HOST:-127.0.0.1}", published: "${REST_PORT:-8501}", target: 8501 }
    volumes:
      - type: bind
        source: ${EXPORT_DIR:-../out/census/export}
        target: /models/${MODEL_NAME:-census}
        read_only: true
        bind: { create_host_path: false }
      - type: bind
        source: ${SERVE_CONFIG_DIR:-./config}
        target: /config
        read_only: true
        bind: { create_host_path: false }
      - type: bind
        source: ../docker/healthcheck.sh
        target: /healthcheck.sh
        read_only: true
    user: ${SERVE_USER:-65534:65534}
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, bash, /healthcheck.sh]
      interval: 5s
      timeout: 3s
      start_period: 2m
