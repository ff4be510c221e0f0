"""Where alarms and predictions go."""

SINKS = {
    "home-assistant": "tuyere.sinks.home_assistant:HomeAssistantSink",
    "jsonl": "tuyere.sinks.jsonl:JsonLinesSink",
    "modbus": "tuyere.sinks.modbus:ModbusSink",
    "webhook": "tuyere.sinks.webhook:WebhookSink",
}
