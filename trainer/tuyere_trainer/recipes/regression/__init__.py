"""How every recipe that predicts a number searches, averages, calibrates and reports."""
