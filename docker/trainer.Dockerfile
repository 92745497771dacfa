# The `widedeep` command, with the tested versions of its dependencies. `make image-trainer`
# builds it.
FROM python:3.11-slim-bookworm

# The sources are mounted writable, as setuptools builds beside them, and leave no layer.
RUN --mount=type=bind,target=/src,rw \
    pip install --no-cache-dir --constraint /src/constraints.txt /src

# The daily job, which examples/cronjob.yaml runs.
COPY --chmod=755 examples/daily.sh /usr/local/bin/widedeep-daily

# HOME suits any user id, so that `docker run --user` can own the files it writes.
ENV HOME=/tmp
USER 65534:65534
WORKDIR /work
ENTRYPOINT ["widedeep"]
CMD ["--help"]
