"""Turns a traced program into an ONNX graph, and runs that on ONNX Runtime."""
