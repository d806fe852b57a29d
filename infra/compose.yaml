# A Ray cluster, an MLflow server on PostgreSQL, and S3-compatible storage, on one host.
# Run ./secrets.sh once, then `docker compose up --build`. Ports open on the host's loopback only.
name: paretosweep

x-image: &image
  image: paretosweep:0.4.0
  pull_policy: never # `head` builds it. No registry has it, so one of that name would be a stranger's.
  init: true

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: paretosweep
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?run infra/secrets.sh first}

x-ray: &ray
  <<: *image
  shm_size: 4gb
  environment:
    <<: *s3-keys
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_DEFAULT_REGION: us-east-1
    MLFLOW_TRACKING_URI: http://mlflow:5000
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run infra/secrets.sh first}

services:
  head:
    <<: *ray
    build: {context: .., dockerfile: infra/Dockerfile}
    command: ray start --head --block --num-cpus=0 --dashboard-host=0.0.0.0 --disable-usage-stats
    ports: ["127.0.0.1:8265:8265"]
    volumes: ["results:/home/sweep/paretosweep"]
    depends_on: [mlflow]

  worker:
    <<: *ray
    command: ray start --address=head:6379 --block
    restart: unless-stopped
    depends_on: [head]
    deploy: {replicas: 2}

  gpu-worker: # docker compose --profile gpu up --scale worker=0
    <<: *ray
    profiles: [gpu]
    command: ray start --address=head:6379 --block
    restart: unless-stopped
    depends_on: [head]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  mlflow:
    <<: *image
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --artifacts-destination s3://mlflow
      --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      <<: *s3-keys
      MLFLOW_S3_ENDPOINT_URL: http://s3:8333
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow:${POSTGRES_PASSWORD:?run infra/secrets.sh first}@postgres/mlflow
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      buckets: {condition: service_completed_successfully}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run infra/secrets.sh first}
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, mlflow], interval: 2s, retries: 30}
    volumes: ["postgres:/var/lib/postgresql/data"]

  s3:
    image: chrislusf/seaweedfs:4.18
    # Only the S3 port, which asks for the keys, is reachable from outside this container.
    command: server -s3 -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0 -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: *s3-keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]

  buckets:
    <<: *image
    command:
      - python
      - -c
      - |
        from pyarrow.fs import S3FileSystem
        s3 = S3FileSystem(endpoint_override="http://s3:8333", allow_bucket_creation=True)
        s3.create_dir("mlflow")
        s3.create_dir("sweeps")
    environment: *s3-keys
    restart: on-failure:20
    depends_on: [s3]

volumes:
  postgres:
  results:
  s3:
