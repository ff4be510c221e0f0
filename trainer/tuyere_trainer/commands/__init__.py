"""The trainer's subcommands. Each is the module of its name."""

COMMANDS = {
    "inspect": "show what a table holds, and how it is read",
    "train": "fit a model to tables",
    "replay": "write what a gateway would have said about tables",
    "evaluate": "measure a model beside baselines, and write a report",
    "recommend": "list the items that a recommender suggests for a user",
    "export": "write a model's predictor as ONNX, or its kernels as a native library",
    "wrap": "make your own ONNX model runnable by the agent",
}
