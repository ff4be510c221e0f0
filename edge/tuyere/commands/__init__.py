"""The subcommands that a gateway has too. Each is the module of its name."""

COMMANDS = {
    "listen": "watch a broker or serial port, and write settings for what arrives",
    "probe": "show a Modbus device's registers under each word order",
    "run": "score live streams and publish alarms",
    "alarms": "list, acknowledge and shelve a running agent's alarms",
}
