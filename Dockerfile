ARG PYTHON_VERSION=3.11

# The full image has a C compiler. Only the finished environment leaves this stage.
FROM python:${PYTHON_VERSION}-bookworm AS builder
ARG EXTRAS=embed,registry,msk,report
WORKDIR /src
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir dist . \
    && python -m venv --without-pip /opt/ksharp \
    && pip --python /opt/ksharp install --no-cache-dir --no-compile --constraint requirements.txt \
        "$(echo dist/ksharp-*.whl)[${EXTRAS}]"
# A builder may round the files' times. Bytecode that went by those would be compiled at each start.
RUN python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/ksharp/lib
# The extension is optional, so a failed compile would otherwise give a slower image in silence.
RUN /opt/ksharp/bin/python -c "import ksharp.core._native"
# A Hugging Face name. The image then holds that model, for --embed /opt/ksharp/model.
ARG EMBED=
RUN [ -z "$EMBED" ] || { /opt/ksharp/bin/python -m ksharp.embed "$EMBED" /opt/ksharp/model \
    && chmod -R a+rX /opt/ksharp/model; }

FROM python:${PYTHON_VERSION}-slim-bookworm
COPY --from=builder /opt/ksharp /opt/ksharp
ENV PATH=/opt/ksharp/bin:$PATH \
    HF_HOME=/tmp/huggingface \
    KSHARP_LISTEN=0.0.0.0:9464
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The one writable folder under a read-only root, so commands save their files here.
WORKDIR /tmp
EXPOSE 9464
ENTRYPOINT ["ksharp"]
CMD ["--help"]
