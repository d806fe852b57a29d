"""Sweeps: job → rays → Tune trials → durable records → front → Parquet, MLflow, report."""
