# Targets: pan24 (the last, so the default) and uspppm. docs/containers.md has the build arguments.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS runtime
# The cu126 build is the last with kernels for TIRA's GTX 1080, and it runs on TIRA's CUDA 12.9 driver.
ARG TORCH=torch==2.13.0
ARG TORCH_INDEX=https://download.pytorch.org/whl/cu126
ENV PATH=/opt/spanscore/bin:/usr/local/bin:/usr/bin:/bin PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY requirements.txt /source/
# Debian 12's pip refuses typing_extensions on PyTorch's index.
RUN python3 -m venv /opt/spanscore \
    && pip install 'pip>=23.3' \
    && pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} "$TORCH" \
    && grep -v '^torch==' /source/requirements.txt | pip install -r /dev/stdin
COPY pyproject.toml README.md LICENSE* /source/
COPY spanscore /source/spanscore
COPY evaluator /source/evaluator
COPY authorship /source/authorship
COPY pan24 /source/pan24
COPY uspppm /source/uspppm
RUN pip install --no-deps /source && rm -r /source
# torch asks for the user's name, and a container's user may have none.
ENV USER=spanscore

# MODEL is a shipped model's name, a name on the hub, or a path under models/.
FROM runtime AS uspppm-model
ARG MODEL=default
COPY . /context
RUN cd /context && uspppm bundle "$MODEL" -o /opt/model

# Whoever builds an image of a model has chosen to run it. The audit loads it, so a bad model fails the build.
FROM runtime AS uspppm
COPY --from=uspppm-model /opt/model /opt/model
ENV USPPPM_MODEL=/opt/model HF_HUB_OFFLINE=1
RUN python -m spanscore.systems.requirements /opt/model && uspppm audit /opt/model --device cpu --trust-code
ENTRYPOINT ["uspppm"]

# With no MODEL, as when TIRA's organisers rebuild the image, it is the one that tira.json names, or else default.
FROM runtime AS pan24-model
ARG MODEL=
COPY . /context
RUN cd /context && python -m pan24.tira.image /opt/models "$MODEL"

FROM runtime AS pan24
COPY --from=pan24-model /opt/models /opt/models
ENV PAN24_MODEL=/opt/models/chosen SPANSCORE_BUNDLES=/opt/models HF_HUB_OFFLINE=1
RUN python -m spanscore.systems.requirements "$PAN24_MODEL" && pan24 audit "$PAN24_MODEL" --device cpu --trust-code
ENTRYPOINT ["pan24"]
