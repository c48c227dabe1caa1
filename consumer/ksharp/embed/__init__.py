"""`--embed`: texts to vectors, by an ONNX model, before admission."""
