"""Fitted models as words, pictures, SQL, ONNX and files. The public names are in `otree`."""
