"""Transports. A source knows nothing of payloads, so any goes with any format."""

SOURCES = {
    "file": "tuyere.sources.file:FileSource",
    "modbus": "tuyere.sources.modbus:ModbusSource",
    "mqtt": "tuyere.sources.mqtt:MqttSource",
    "opcua": "tuyere.sources.opcua:OpcUaSource",
    "serial": "tuyere.sources.serial:SerialSource",
}
