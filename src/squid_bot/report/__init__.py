"""The dashboard and the weekly report: read the history into `metrics.json`, and draw everything from that."""
