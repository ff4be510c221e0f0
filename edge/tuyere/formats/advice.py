"""What to do about the reasons for a drop that a user can mend."""

ADVICE = {
    "bad-time": 'a time is not ISO 8601 or Unix time; time_field = "" dates readings by their arrival',
    "no-header": 'CSV comes without a header; name its columns, as in columns = ["temp", "hum"]',
    "no-payload-formatter": "an uplink is not decoded; give the LoRaWAN server a payload formatter or codec",
    "not-in-layout": "a topic does not fit the layout",
    "too-many-devices": "there are too many devices; check which topic level or field names them",
}
