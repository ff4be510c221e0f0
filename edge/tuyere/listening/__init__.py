"""`tuyere listen`: what arrives, settings that read it, and a recording to train on."""
