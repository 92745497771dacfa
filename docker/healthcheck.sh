#!/usr/bin/env bash
# Succeeds if a version of $MODEL_NAME is AVAILABLE. The serving image has bash, but no curl.
# usage: healthcheck.sh [REST_PORT]
set -eu
exec 3<>"/dev/tcp/127.0.0.1/${1:-8501}"
printf 'GET /v1/models/%s HTTP/1.0\r\nHost: localhost\r\n\r\n' "$MODEL_NAME" >&3
# The status is 200 even if every version has failed. The quotes rule out UNAVAILABLE.
[[ $(cat <&3) == *'"AVAILABLE"'* ]]
