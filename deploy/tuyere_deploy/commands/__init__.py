"""The subcommands that look after gateways. Each is the module of its name."""

COMMANDS = {
    "flash": "install the agent and a model on a gateway",
    "push": "send a signed model to running gateways",
    "rollback": "return gateways to their previous model",
    "fleet": "show the state of every gateway on a broker",
}
