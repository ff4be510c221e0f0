"""Transports. A source knows nothing of payloads, so any goes with any format."""

SOURCES = {
    "file": "tuyere.sources.file:FileSource",
    "modbus": "tuyere.sources.modbus.poller:ModbusSource",
    "mqtt": "tuyere.sources.mqtt:MqttSource",
    "opcua": "tuyere.sources.opcua.source:OpcUaSource",
    "serial": "tuyere.sources.serial:SerialSource",
}
