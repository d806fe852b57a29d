# One image for Ray's head and workers and for the MLflow server. Build it from the repository's root:
#   docker build -f infra/Dockerfile -t paretosweep:0.4.0 .
# torch's wheel brings its own CUDA libraries, so a host needs only NVIDIA's driver and container toolkit.
FROM python:3.14-slim-trixie

# KubeRay's health probes call wget, and LightGBM needs OpenMP.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 sweep

WORKDIR /opt/paretosweep
COPY pyproject.toml README.md LICENSE ./
COPY paretosweep paretosweep
COPY jobs jobs
# hadolint ignore=DL3013
RUN pip install --no-cache-dir '.[cluster]' 'ray==2.61.*' 'mlflow==3.19.*' 'boto3==1.*' 'psycopg2-binary==2.*'

USER 1000
WORKDIR /home/sweep
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
# GKE mounts NVIDIA's driver here, and leaves it to the image to find it.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
# With this file present, Ray's dashboard does not ask cloud metadata addresses where it runs.
RUN echo '{}' > ray_bootstrap_config.yaml && mkdir paretosweep
CMD ["paretosweep", "--help"]
