"""All that touches MLflow. Its telemetry is switched off before it is imported."""

import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
