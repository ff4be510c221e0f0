"""Models on their way out, as ONNX or native code, and on their way in from ONNX."""
