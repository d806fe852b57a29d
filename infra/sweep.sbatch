#!/usr/bin/env bash
# sbatch infra/sweep.sbatch JOB OUT [more options of paretosweep run]
# paretosweep must be on the PATH of every node. After a preemption the job is queued again, and resumes.
#SBATCH --job-name=paretosweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=2
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:TERM@90
set -euo pipefail
job=${1:?give the job file} out=${2:?give the folder or URI for the results}
shift 2

RAY_AUTH_TOKEN=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_enable_metrics_collection=0 # the metrics port takes no token
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))

for node in "${nodes[@]}"; do
  role=(--address="${nodes[0]}:$port")
  if [ "$node" = "${nodes[0]}" ]; then
    role=(--head --port="$port" --include-dashboard=false --disable-usage-stats)
  fi
  # Some releases of Slurm do not pass the job's --cpus-per-task on to srun.
  srun --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ray start --block "${role[@]}" --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" &
  for _ in $(seq 60); do # until the head answers
    (: <"/dev/tcp/${nodes[0]}/$port") 2>/dev/null && break
    sleep 1
  done
done

# With exec, Slurm's signal reaches the driver, which saves the front so far.
exec paretosweep run "$job" --out "$out" --address "${nodes[0]}:$port" --set resources.wait=true "$@"
