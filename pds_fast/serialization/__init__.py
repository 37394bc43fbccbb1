"""The model file, ONNX export and the migration of old pickles."""
