"""One module for each section of docs/benchmarks.md.

Each has `TITLE` and `measure(folder) -> str`, which works in that scratch folder and gives Markdown: the
figures beside their baselines, and the method.
"""

# In the order of the page.
TOPICS = (
    "agent_speed", "scale_speed", "links_speed", "formats_speed", "decoding_speed", "deploy_speed",
    "drill", "histories", "endurance", "parity", "tables_speed", "table_shapes_speed", "commands_speed",
    "anomaly", "years", "anomaly_speed", "anomaly_scale", "entropy_knn", "entropy_knn_speed",
    "endpoint", "endpoint_speed", "softsensor", "softsensor_speed", "unreliable", "kernels_speed",
    "intrusion", "intrusion_speed", "intrusion_scale", "intrusion_memory",
    "recommender", "recommender_speed", "recommender_scale",
)  # fmt: skip
