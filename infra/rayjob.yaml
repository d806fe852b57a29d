# One sweep on a cluster of its own, with GPU workers that come and go. Before `kubectl apply`:
#   - install KubeRay 1.6 or later;
#   - push the image of infra/Dockerfile, and put its name in both `image` lines;
#   - set --out to your bucket, since the pods' disks vanish with them;
#   - kubectl create secret generic paretosweep --from-literal=AWS_ACCESS_KEY_ID=... \
#       --from-literal=AWS_SECRET_ACCESS_KEY=... --from-literal=MLFLOW_TRACKING_URI=...
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: paretosweep
spec:
  entrypoint: >-
    paretosweep run /opt/paretosweep/jobs/digits.yaml --out s3://YOUR-BUCKET/digits
    --set resources.gpus=1 --set resources.wait=true --set resources.concurrency=4
  backoffLimit: 3 # a new attempt resumes from the records
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token # KubeRay makes the token, and gives it to every pod
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        metadata:
          labels: {app: paretosweep}
        spec:
          containers:
            - name: head
              image: paretosweep:0.4.0
              envFrom: [{secretRef: {name: paretosweep}}]
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          metadata:
            labels: {app: paretosweep}
          spec:
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - name: worker
                image: paretosweep:0.4.0
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
---
# Ray's metrics ports take no token, so only the job's own pods and the operator may reach its pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: paretosweep
spec:
  podSelector:
    matchLabels: {app: paretosweep}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: paretosweep}
    - ports: [{port: 8265}]
      from:
        - podSelector: {} # the pod that submits the job
        - namespaceSelector: {}
          podSelector:
            matchExpressions: # the operator's name when installed with Helm, and with Kustomize
              - {key: app.kubernetes.io/name, operator: In, values: [kuberay-operator, kuberay]}
