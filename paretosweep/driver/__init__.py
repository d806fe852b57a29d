"""The driver: it owns the sweep's folder, hands out trials, stores what comes back, and resumes."""
