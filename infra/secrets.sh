#!/usr/bin/env bash
# Writes fresh secrets for compose.yaml into .env beside it, unless that file exists.
set -euo pipefail
cd "$(dirname "$0")"
umask 077
set -o noclobber
for name in RAY_AUTH_TOKEN POSTGRES_PASSWORD S3_SECRET; do
  echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done >.env
